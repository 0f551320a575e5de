import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.Collections;
import java.util.Random;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;

/** The loads of the Rust driver, through Hadoop's Java client. */
public final class Driver {
  private static final int AT_ONCE = 64;
  private static final int FOLDERS = 200;
  private static final int MIB = 1 << 20;

  private interface Step {
    void run(int number) throws IOException;
  }

  private FileSystem fs;
  private final Random random = new Random(1);
  private final byte[] piece = new byte[MIB];
  private final ExecutorService threads = Executors.newFixedThreadPool(AT_ONCE);

  private Driver() throws IOException {
    fs = FileSystem.get(new Configuration());
    random.nextBytes(piece);
  }

  /** Takes pairs of a load and its size. A later result replaces an earlier one, which warms up. */
  public static void main(String[] arguments) throws Exception {
    Driver driver = new Driver();
    try {
      for (int place = 0; place < arguments.length; place += 2) {
        String value = arguments[place + 1];
        switch (arguments[place]) {
          case "through" -> driver.fs = new Path(value).getFileSystem(new Configuration());
          case "large" -> driver.large(Integer.parseInt(value));
          case "small" -> driver.small(Integer.parseInt(value));
          case "patterns" -> driver.patterns(Integer.parseInt(value));
          default -> driver.metadata(Integer.parseInt(value));
        }
      }
    } finally {
      driver.threads.shutdown();
    }
  }

  private void writeLarge(Path path, int mib) throws IOException {
    try (FSDataOutputStream out = fs.create(path)) {
      for (int written = 0; written < mib; written++) {
        out.write(piece);
      }
    }
  }

  private void large(int mib) throws Exception {
    Path path = new Path("/large");
    timed("write", 1, once -> writeLarge(path, mib));
    timed("read", 1, once -> {
      byte[] found = new byte[MIB];
      try (FSDataInputStream in = fs.open(path)) {
        for (int read = 0; read < mib; read++) {
          in.readFully(found);
          check(Arrays.equals(found, piece));
        }
      }
    });
    fs.delete(path, false);
  }

  private void small(int count) throws Exception {
    timed("write", count, number -> {
      try (FSDataOutputStream out = fs.create(path(number, ""))) {
        out.write(contents(number));
      }
    });
    timed("read", count, number -> {
      try (FSDataInputStream in = fs.open(path(number, ""))) {
        check(Arrays.equals(in.readAllBytes(), contents(number)));
      }
    });
    fs.delete(new Path("/many"), true);
  }

  private void metadata(int count) throws Exception {
    timed("create", count, number -> fs.create(path(number, "")).close());
    timed("stat", count, number -> fs.getFileStatus(path(number, "")));
    timed("list", count,
        number -> check(fs.listStatus(path(number, "").getParent()).length == count / FOLDERS));
    timed("rename", count, number -> check(fs.rename(path(number, ""), path(number, "r"))));
    timed("delete", count, number -> check(fs.delete(path(number, "r"), false)));
    fs.delete(new Path("/many"), true);
  }

  private void patterns(int count) throws Exception {
    Path large = new Path("/patterns/large");
    writeLarge(large, 128);
    try (FSDataInputStream in = fs.open(large)) {
      byte[] found = new byte[4096];
      repeat("random", count, number -> {
        int within = random.nextInt(MIB - found.length);
        in.readFully((long) random.nextInt(128) * MIB + within, found);
        check(Arrays.equals(found, 0, found.length, piece, within, within + found.length));
      });
    }

    Path log = new Path("/patterns/log");
    byte[] record = new byte[100];
    writeLarge(log, 1);
    repeat("append", count, number -> {
      try (FSDataOutputStream out = fs.append(log)) {
        out.write(record);
      }
    });
    // Over WebHDFS, both calls do nothing.
    if (fs.getScheme().equals("hdfs")) {
      try (FSDataOutputStream out = fs.append(log)) {
        repeat("hflush", count, number -> {
          out.write(record);
          out.hflush();
        });
        repeat("hsync", count, number -> {
          out.write(record);
          out.hsync();
        });
      }
    }

    Path deep = new Path("/patterns" + "/d".repeat(500));
    fs.mkdirs(deep);
    repeat("deep", count, number -> fs.getFileStatus(deep));
    fs.delete(new Path("/patterns"), true);
  }

  private void repeat(String name, int count, Step step) throws Exception {
    timed(name, 1, once -> {
      for (int number = 0; number < count; number++) {
        step.run(number);
      }
    });
  }

  private void timed(String name, int count, Step step) throws Exception {
    AtomicInteger next = new AtomicInteger();
    Callable<Void> work = () -> {
      for (int number = next.getAndIncrement(); number < count; number = next.getAndIncrement()) {
        step.run(number);
      }
      return null;
    };
    long started = System.nanoTime();
    for (Future<Void> thread : threads.invokeAll(Collections.nCopies(AT_ONCE, work))) {
      thread.get();
    }
    System.out.println(name + " " + (System.nanoTime() - started) / 1e9);
  }

  private static Path path(int number, String suffix) {
    return new Path("/many/" + number % FOLDERS + "/" + number + suffix);
  }

  private static byte[] contents(int number) {
    ByteBuffer bytes = ByteBuffer.allocate(4000);
    while (bytes.hasRemaining()) {
      bytes.putInt(number);
    }
    return bytes.array();
  }

  private static void check(boolean holds) throws IOException {
    if (!holds) {
      throw new IOException("a result is wrong");
    }
  }
}
