import java.util.Scanner;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;

/** Answers each line on stdin from a thread pool, which also runs a timer. */
public class Pool {
    public static void main(String[] arguments) throws Exception {
        ScheduledExecutorService pool = Executors.newScheduledThreadPool(4);
        pool.scheduleAtFixedRate(() -> {}, 0, 200, TimeUnit.MILLISECONDS);
        for (Scanner input = new Scanner(System.in); input.hasNextLine();)
            System.out.println(pool.submit(input.nextLine()::length).get());
        pool.shutdown();
    }
}
