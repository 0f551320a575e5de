import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.file.Files;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hdfs.client.HdfsDataOutputStream;
import org.apache.hadoop.hdfs.DFSOutputStream;

/**
 * Copies a local file in five parts. In the middle of each it flushes, prints how far it is and the
 * node that it is writing to, sends more, and waits for a line.
 */
public final class Writer {
  private static final int PARTS = 5;

  private Writer() {}

  public static void main(String[] arguments) throws Exception {
    byte[] bytes = Files.readAllBytes(java.nio.file.Path.of(arguments[0]));
    Path path = new Path(arguments[1]);
    var lines = new BufferedReader(new InputStreamReader(System.in));
    int part = bytes.length / PARTS;
    try (var out = (HdfsDataOutputStream) path.getFileSystem(new Configuration()).create(path)) {
      for (int start = 0; start < part * PARTS; start += part) {
        out.write(bytes, start, part / 2);
        if (start / part % 2 == 0) {
          out.hflush();
        } else {
          out.hsync();
        }
        var first = ((DFSOutputStream) out.getWrappedStream()).getPipeline()[0];
        System.out.println(out.getPos() + " " + first.getDatanodeUuid());
        out.write(bytes, start + part / 2, part - part / 2);
        lines.readLine();
      }
    }
  }
}
