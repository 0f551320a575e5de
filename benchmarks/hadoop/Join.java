import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.io.WritableComparator;
import org.apache.hadoop.io.WritableUtils;
import org.apache.hadoop.mapreduce.Job;
import org.apache.hadoop.mapreduce.Mapper;
import org.apache.hadoop.mapreduce.Partitioner;
import org.apache.hadoop.mapreduce.Reducer;
import org.apache.hadoop.mapreduce.lib.input.FileInputFormat;
import org.apache.hadoop.mapreduce.lib.input.FileSplit;
import org.apache.hadoop.mapreduce.lib.input.KeyValueTextInputFormat;
import org.apache.hadoop.mapreduce.lib.output.FileOutputFormat;
import org.apache.hadoop.util.GenericOptionsParser;

/** The bundled join, for Hadoop, whose own example needs sorted input. A key ends with its side. */
public final class Join {
  private static final byte LEFT = 0;
  private static final byte[] TAB = {'\t'};

  private Join() {}

  static final class Tag extends Mapper<Text, Text, Text, Text> {
    private final byte[] side = {LEFT};

    @Override
    protected void setup(Context context) {
      String name = ((FileSplit) context.getInputSplit()).getPath().getName();
      side[0] = name.equals(context.getConfiguration().get("join.left")) ? LEFT : 1;
    }

    @Override
    protected void map(Text key, Text row, Context out) throws IOException, InterruptedException {
      key.append(side, 0, 1);
      out.write(key, row);
    }
  }

  static final class Partition extends Partitioner<Text, Text> {
    @Override
    public int getPartition(Text key, Text row, int reducers) {
      return Math.floorMod(WritableComparator.hashBytes(key.getBytes(), key.getLength() - 1), reducers);
    }
  }

  static final class Group extends WritableComparator {
    Group() {
      super(Text.class);
    }

    @Override
    public int compare(byte[] a, int aStart, int aLength, byte[] b, int bStart, int bLength) {
      int aHead = WritableUtils.decodeVIntSize(a[aStart]);
      int bHead = WritableUtils.decodeVIntSize(b[bStart]);
      return compareBytes(a, aStart + aHead, aLength - aHead - 1, b, bStart + bHead, bLength - bHead - 1);
    }
  }

  static final class Pair extends Reducer<Text, Text, Text, Text> {
    private final List<Text> lefts = new ArrayList<>();

    @Override
    protected void reduce(Text key, Iterable<Text> rows, Context out)
        throws IOException, InterruptedException {
      lefts.clear();
      for (Text row : rows) {
        if (key.getBytes()[key.getLength() - 1] == LEFT) {
          Text left = new Text();
          left.append(key.getBytes(), 0, key.getLength() - 1);
          left.append(TAB, 0, 1);
          left.append(row.getBytes(), 0, row.getLength());
          lefts.add(left);
        } else {
          for (Text left : lefts) {
            out.write(left, row);
          }
        }
      }
    }
  }

  /** Takes Hadoop's generic options, the left file, the right one and the output. */
  public static void main(String[] arguments) throws Exception {
    GenericOptionsParser parsed = new GenericOptionsParser(arguments);
    String[] paths = parsed.getRemainingArgs();
    parsed.getConfiguration().set("join.left", new Path(paths[0]).getName());
    Job job = Job.getInstance(parsed.getConfiguration());
    job.setInputFormatClass(KeyValueTextInputFormat.class);
    job.setMapperClass(Tag.class);
    job.setPartitionerClass(Partition.class);
    job.setGroupingComparatorClass(Group.class);
    job.setReducerClass(Pair.class);
    job.setOutputKeyClass(Text.class);
    job.setOutputValueClass(Text.class);
    FileInputFormat.setInputPaths(job, new Path(paths[0]), new Path(paths[1]));
    FileOutputFormat.setOutputPath(job, new Path(paths[2]));
    System.exit(job.waitForCompletion(true) ? 0 : 1);
  }
}
