import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Scanner;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReentrantLock;

/**
 * Each line on stdin names a way to hold up the thread "checkout". The answer is how long it was
 * held up in nanoseconds, its tid, and that of the thread in its way.
 */
public class Shop {
    static final Object MONITOR = new Object();
    static final Lock LOCK = new ReentrantLock();
    static final long HOLD_NS = 120_000_000;
    record Item(Item next, long price) {}

    static Item[] catalog;
    static volatile long sink, heldUpNs, checkoutTid, culpritTid;
    static volatile boolean isOver;
    static volatile int auditCount;

    static long tid() {
        try {
            return Long.parseLong(Files.readSymbolicLink(Path.of("/proc/thread-self")).getFileName().toString());
        } catch (IOException error) {
            throw new IllegalStateException(error);
        }
    }

    static void pause(long ms) {
        try {
            Thread.sleep(ms);
        } catch (InterruptedException error) {
            throw new IllegalStateException(error);
        }
    }

    static Thread start(String name, Runnable work) {
        Thread thread = new Thread(work, name);
        thread.start();
        return thread;
    }

    static void rebuildPrices(CountDownLatch begun) {
        begun.countDown();
        for (long end = System.nanoTime() + HOLD_NS; System.nanoTime() < end;)
            for (int i = 0; i < 20_000; i++)
                sink += i;
    }

    static void repriceSynchronized(CountDownLatch begun) {
        synchronized (MONITOR) {
            rebuildPrices(begun);
        }
    }

    static void repriceLocked(CountDownLatch begun) {
        LOCK.lock();
        try {
            rebuildPrices(begun);
        } finally {
            LOCK.unlock();
        }
    }

    static void lookUpPrice(boolean isMonitor) {
        if (isMonitor) {
            synchronized (MONITOR) {
                sink++;
            }
        } else {
            LOCK.lock();
            LOCK.unlock();
        }
    }

    /** A second waiter comes later, so that the lock is passed on. */
    static void contend(boolean isMonitor) throws InterruptedException {
        CountDownLatch begun = new CountDownLatch(1);
        Thread holder = start("repricer", () -> {
            culpritTid = tid();
            if (isMonitor)
                repriceSynchronized(begun);
            else
                repriceLocked(begun);
        });
        begun.await();
        Thread checkout = start("checkout", () -> {
            checkoutTid = tid();
            long start = System.nanoTime();
            lookUpPrice(isMonitor);
            heldUpNs = System.nanoTime() - start;
        });
        pause(40);
        start("browse", () -> lookUpPrice(isMonitor)).join();
        checkout.join();
        holder.join();
    }

    static void takeOrders() {
        checkoutTid = tid();
        for (long last = System.nanoTime(); !isOver; pause(1)) {
            long now = System.nanoTime();
            heldUpNs = Math.max(heldUpNs, now - last);
            last = now;
        }
    }

    /** With the serial collector, a compiled loop that counts an int has no poll for safepoints. */
    static long sumLedger(int count) {
        long sum = 1;
        for (int i = 0; i < count; i++)
            sum = sum * 31 + (sum >>> 7) + i;
        return sum;
    }

    /** Answers with the straggler's tid, and reads how many entries it is to sum. */
    static void startAuditor(Scanner input) throws InterruptedException {
        CountDownLatch known = new CountDownLatch(1), go = new CountDownLatch(1);
        start("auditor", () -> {
            culpritTid = tid();
            known.countDown();
            try {
                go.await();
            } catch (InterruptedException error) {
                throw new IllegalStateException(error);
            }
            sink = sumLedger(auditCount);
        });
        known.await();
        System.out.println(culpritTid);
        auditCount = Integer.parseInt(input.nextLine());
        go.countDown();
    }

    /** The thread that asks for the pause is held up as long as "checkout" is. */
    static void pauseAll(boolean hasStraggler, Scanner input) throws InterruptedException {
        Thread checkout = start("checkout", Shop::takeOrders);
        pause(20);
        if (hasStraggler) {
            startAuditor(input);
            pause(10);
        }
        System.gc();
        pause(20);
        isOver = true;
        checkout.join();
    }

    static void fillCatalog() {
        catalog = new Item[1000];
        for (int i = 0; i < 2_000_000; i++)
            catalog[i % 1000] = new Item(catalog[i % 1000], i);
    }

    public static void main(String[] arguments) throws InterruptedException {
        for (Scanner input = new Scanner(System.in); input.hasNextLine();) {
            heldUpNs = checkoutTid = culpritTid = 0;
            isOver = false;
            switch (input.nextLine()) {
                case "monitor" -> contend(true);
                case "lock" -> contend(false);
                case "fill" -> fillCatalog();
                case "collect" -> pauseAll(false, input);
                case "compile" -> {
                    for (int i = 0; i < 30_000; i++)
                        sink = sumLedger(2000);
                }
                case "straggle" -> pauseAll(true, input);
                default -> {}
            }
            System.out.println(heldUpNs + " " + checkoutTid + " " + culpritTid);
        }
    }
}
