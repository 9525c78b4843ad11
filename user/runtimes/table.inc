/* Every runtime: its tag, and its folder, which defines FOLDER_reader and FOLDER_frames. */
RUNTIME(PYTHON, python)
RUNTIME(JVM, jvm)
RUNTIME(GO, go)
RUNTIME(V8, v8)
