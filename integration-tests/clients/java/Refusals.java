import java.io.Closeable;
import java.io.IOException;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hdfs.DistributedFileSystem;

/** Makes writes that must fail, and prints why each did. */
public final class Refusals {
  private Refusals() {}

  public static void main(String[] arguments) throws IOException {
    var fs = (DistributedFileSystem) FileSystem.get(new Configuration());
    Path path = new Path("/tmp/shared");
    FSDataOutputStream ousted = fs.create(path);
    ousted.writeBytes("AAAA");
    ousted.hflush();
    while (!fs.recoverLease(path)) {
      Thread.onSpinWait();
    }
    try (FSDataOutputStream next = fs.append(path)) {
      next.writeBytes("BBBB");
      next.hflush();
      ousted.writeBytes("zzzzzzzz");
      refused(ousted::hflush);
      next.writeBytes("CCCCCCCC");
    }

    fs.mkdirs(new Path("/tmp/small"));
    fs.setQuota(new Path("/tmp/small"), Long.MAX_VALUE, 3000);
    FSDataOutputStream greedy = fs.create(new Path("/tmp/small/f"));
    greedy.write(new byte[5000]);
    refused(greedy);
  }

  private static void refused(Closeable step) {
    try {
      step.close();
    } catch (IOException error) {
      System.out.println(error.toString().lines().findFirst().orElseThrow());
    }
  }
}
