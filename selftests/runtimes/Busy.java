import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Scanner;
import jdk.jfr.Recording;
import jdk.jfr.consumer.RecordedEvent;
import jdk.jfr.consumer.RecordedFrame;
import jdk.jfr.consumer.RecordingFile;

/** Works for as many milliseconds as each line on stdin says, and answers with its rounds. */
public class Busy {
    interface Shape { long area(long scale); }
    record Square(long side) implements Shape { public long area(long scale) { return side * scale; } }
    record Strip(long side) implements Shape { public long area(long scale) { return side + scale; } }
    record Point(long side) implements Shape { public long area(long scale) { return side ^ scale; } }

    static final Shape[] SHAPES = {new Square(2), new Strip(3), new Point(5)};
    static long sink;

    /** The loop counts with a long, so that it polls for safepoints within this small method. */
    static long mix(long value, long rounds) {
        while (rounds-- > 0 && value != 0)
            value = value * 6364136223846793005L + (value >>> 29);
        return value;
    }

    static long hashKeys() { return mix(sink | 1, 30_000); }

    static long fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

    static long recurse() { return fibonacci(19); }

    static long measureShapes() {
        long sum = 0;
        for (int i = 0; i < 6_000; i++)
            sum += SHAPES[i % 3].area(sum);
        return sum;
    }

    static long buildIndex() {
        Map<String, List<Integer>> index = new HashMap<>();
        for (int i = 0; i < 500; i++)
            index.computeIfAbsent("key" + i % 97, key -> new ArrayList<>()).add(i);
        return index.values().stream().mapToLong(List::size).sum();
    }

    static long serve(long ms) {
        long rounds = 0;
        for (long end = System.nanoTime() + ms * 1_000_000; System.nanoTime() < end; rounds++)
            sink += hashKeys() + recurse() + measureShapes() + buildIndex();
        return rounds;
    }

    /** Counts the samples of Java's own profiler by the method that `serve` called. */
    static String profile(long ms, Path file) throws Exception {
        try (Recording recording = new Recording()) {
            recording.enable("jdk.ExecutionSample").withPeriod(Duration.ofMillis(2));
            recording.start();
            serve(ms);
            recording.stop();
            recording.dump(file);
        }
        Map<String, Integer> counts = new HashMap<>();
        for (RecordedEvent event : RecordingFile.readAllEvents(file)) {
            List<RecordedFrame> frames = event.getStackTrace().getFrames();
            for (int i = 1; i < frames.size(); i++)
                if (frames.get(i).getMethod().getName().equals("serve"))
                    counts.merge(frames.get(i - 1).getMethod().getName(), 1, Integer::sum);
        }
        return counts.toString();
    }

    public static void main(String[] arguments) throws Exception {
        for (Scanner input = new Scanner(System.in); input.hasNextLine();) {
            String[] words = input.nextLine().split(" ");
            long ms = Long.parseLong(words[0]);
            System.out.println(words.length > 1 ? profile(ms, Path.of(words[1])) : serve(ms));
        }
    }
}
