// flags: -g -C symbol-mangling-version=v0
// For each line on stdin, one thread holds a Mutex for long and another waits for it. All that
// either does is inlined into its closure. Answers with the wait and both threads' ids.
use std::collections::BTreeMap;
use std::sync::{mpsc, Arc, Mutex};
use std::time::{Duration, Instant};
use std::{fs, io, ptr, thread};

struct Table<Rows> {
    rows: Mutex<Rows>,
}

impl<Rows> Table<Rows> {
    #[inline(always)]
    fn compact_table(&self, on_locked: impl Fn()) {
        let _rows = self.rows.lock().unwrap();
        on_locked();
        let start = Instant::now();
        while start.elapsed() < Duration::from_millis(120) {
            for i in 0..20000u32 {
                unsafe { ptr::read_volatile(&i) };
            }
        }
    }

    #[inline(always)]
    fn look_up_row(&self) {
        drop(self.rows.lock().unwrap());
    }
}

fn thread_id() -> String {
    let link = fs::read_link("/proc/thread-self").unwrap();
    link.file_name().unwrap().to_string_lossy().into_owned()
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) {
    thread::Builder::new().name(name.into()).spawn(work).unwrap();
}

fn main() {
    let table = Arc::new(Table { rows: Mutex::new(BTreeMap::<String, String>::new()) });
    let shared = Arc::clone(&table);
    let (compact, compactions) = mpsc::channel();
    let (look_up, lookups) = mpsc::channel();
    spawn("compactor", move || {
        let id = thread_id();
        for () in compactions {
            table.compact_table(|| look_up.send(id.clone()).unwrap());
        }
    });
    spawn("reader", move || {
        let id = thread_id();
        for holder in lookups {
            let start = Instant::now();
            shared.look_up_row();
            println!("{} {} {}", start.elapsed().as_nanos(), id, holder);
        }
    });
    for _ in io::stdin().lines() {
        compact.send(()).unwrap();
    }
}
