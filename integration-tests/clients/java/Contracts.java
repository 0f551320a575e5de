import java.util.List;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.contract.*;
import org.junit.platform.engine.TestExecutionResult;
import org.junit.platform.engine.discovery.DiscoverySelectors;
import org.junit.platform.engine.support.descriptor.MethodSource;
import org.junit.platform.launcher.TestExecutionListener;
import org.junit.platform.launcher.TestIdentifier;
import org.junit.platform.launcher.core.LauncherDiscoveryRequestBuilder;
import org.junit.platform.launcher.core.LauncherFactory;

/** Runs Hadoop's contract tests against the URI that it is given, and prints each one's outcome. */
public final class Contracts {
  /** What HDFS claims of itself. Leaving one out would skip or loosen tests. */
  private static final List<String> CLAIMS = List.of(
      "test.root-tests-enabled", "is-case-sensitive", "rejects-seek-past-eof",
      "rename-returns-false-if-dest-exists", "rename-returns-false-if-source-missing",
      "supports-append", "supports-atomic-directory-delete", "supports-atomic-rename",
      "supports-block-locality", "supports-concat", "supports-seek", "supports-strict-exceptions",
      "supports-unix-permissions", "supports-settimes", "supports-getfilestatus",
      "supports-file-reference", "supports-content-check", "supports-unbuffer");

  private static String uri;

  private Contracts() {}

  public static void main(String[] arguments) {
    uri = arguments[0];
    var suites = List.of(Contracts.class.getClasses()).stream().map(DiscoverySelectors::selectClass);
    var request = LauncherDiscoveryRequestBuilder.request().selectors(suites.toList()).build();
    LauncherFactory.create().execute(request, new TestExecutionListener() {
      @Override
      public void executionFinished(TestIdentifier test, TestExecutionResult result) {
        if (test.isTest() && test.getSource().orElseThrow() instanceof MethodSource method) {
          String name = method.getJavaClass().getSimpleName() + "." + method.getMethodName();
          String cause = result.getThrowable().map(Throwable::toString).orElse("");
          System.out.println("OUTCOME " + result.getStatus() + " " + name + " " + cause.replace('\n', ' '));
        }
      }
    });
    System.exit(0);
  }

  private static AbstractFSContract contract(Configuration conf) {
    String scheme = uri.substring(0, uri.indexOf(':'));
    CLAIMS.forEach(claim -> conf.setBoolean("fs.contract." + claim, true));
    conf.setBoolean("fs.contract.supports-hflush", scheme.equals("hdfs"));
    conf.setBoolean("fs.contract.supports-hsync", scheme.equals("hdfs"));
    conf.setInt("fs.contract.test.random-seek-count", 500);
    conf.set("fs.contract.test.fs." + scheme, uri);
    return new AbstractBondedFSContract(conf) {
      @Override
      public String getScheme() {
        return scheme;
      }
    };
  }

  public static final class Append extends AbstractContractAppendTest {
    @Override
    protected AbstractFSContract createContract(Configuration conf) {
      return contract(conf);
    }
  }

  public static final class Concat extends AbstractContractConcatTest {
    @Override
    protected AbstractFSContract createContract(Configuration conf) {
      return contract(conf);
    }
  }

  public static final class ContentSummary extends AbstractContractContentSummaryTest {
    @Override
    protected AbstractFSContract createContract(Configuration conf) {
      return contract(conf);
    }
  }

  public static final class Create extends AbstractContractCreateTest {
    @Override
    protected AbstractFSContract createContract(Configuration conf) {
      return contract(conf);
    }
  }

  public static final class Delete extends AbstractContractDeleteTest {
    @Override
    protected AbstractFSContract createContract(Configuration conf) {
      return contract(conf);
    }
  }

  public static final class GetFileStatus extends AbstractContractGetFileStatusTest {
    @Override
    protected AbstractFSContract createContract(Configuration conf) {
      return contract(conf);
    }
  }

  public static final class LeaseRecovery extends AbstractContractLeaseRecoveryTest {
    @Override
    protected AbstractFSContract createContract(Configuration conf) {
      return contract(conf);
    }
  }

  public static final class Mkdir extends AbstractContractMkdirTest {
    @Override
    protected AbstractFSContract createContract(Configuration conf) {
      return contract(conf);
    }
  }

  public static final class Open extends AbstractContractOpenTest {
    @Override
    protected AbstractFSContract createContract(Configuration conf) {
      return contract(conf);
    }
  }

  public static final class Rename extends AbstractContractRenameTest {
    @Override
    protected AbstractFSContract createContract(Configuration conf) {
      return contract(conf);
    }
  }

  public static final class RootDirectory extends AbstractContractRootDirectoryTest {
    @Override
    protected AbstractFSContract createContract(Configuration conf) {
      return contract(conf);
    }
  }

  public static final class Seek extends AbstractContractSeekTest {
    @Override
    protected AbstractFSContract createContract(Configuration conf) {
      return contract(conf);
    }
  }

  public static final class SetTimes extends AbstractContractSetTimesTest {
    @Override
    protected AbstractFSContract createContract(Configuration conf) {
      return contract(conf);
    }
  }

  public static final class Unbuffer extends AbstractContractUnbufferTest {
    @Override
    protected AbstractFSContract createContract(Configuration conf) {
      return contract(conf);
    }
  }
}
