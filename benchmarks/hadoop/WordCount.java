import java.util.Arrays;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.IntWritable;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.mapreduce.Job;
import org.apache.hadoop.mapreduce.lib.input.FileInputFormat;
import org.apache.hadoop.mapreduce.lib.map.TokenCounterMapper;
import org.apache.hadoop.mapreduce.lib.output.FileOutputFormat;
import org.apache.hadoop.mapreduce.lib.reduce.IntSumReducer;
import org.apache.hadoop.util.GenericOptionsParser;

/** WordCount from Hadoop's library classes. */
public final class WordCount {
  private WordCount() {}

  /** Takes Hadoop's generic options, the input and the output. */
  public static void main(String[] arguments) throws Exception {
    GenericOptionsParser parsed = new GenericOptionsParser(arguments);
    Path[] paths = Arrays.stream(parsed.getRemainingArgs()).map(Path::new).toArray(Path[]::new);
    Job job = Job.getInstance(parsed.getConfiguration());
    job.setMapperClass(TokenCounterMapper.class);
    job.setCombinerClass(IntSumReducer.class);
    job.setReducerClass(IntSumReducer.class);
    job.setOutputKeyClass(Text.class);
    job.setOutputValueClass(IntWritable.class);
    FileInputFormat.addInputPath(job, paths[0]);
    FileOutputFormat.setOutputPath(job, paths[1]);
    System.exit(job.waitForCompletion(false) ? 0 : 1);
  }
}
