"""The jobs of the comparison, as each engine does them best."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from . import corpora, digests
from .measure import ROOT

EXAMPLES = "org.apache.hadoop.examples.ExampleDriver"
SCRIPTS = [ROOT / "benchmarks/streaming" / name for name in ("split_words.py", "sum_counts.py")]


@dataclass
class Work:
    """In each engine's form, `{0}` and `{1}` stand for the inputs and `{out}` for the output."""

    ours: str
    # The program, and what follows Hadoop's generic options.
    hadoop: tuple[str, str]
    digest: Callable[[Path], str]
    duckdb: str = ""
    spark: str = ""
    shell: str = ""
    # With output as large as the input, the clusters write one replica, as the others do.
    replicas: int = 3
    may_skip_containers: bool = True
    inputs: Sequence[Path] = ()

    def on(self, *inputs: Path) -> "Work":
        return replace(self, inputs=inputs)


def table(place: str, delimiter: str, **columns: str) -> str:
    """DuckDB's reader for a file or a folder of them."""
    listed = ", ".join(f"{name}: '{kind}'" for name, kind in columns.items())
    return f"""read_csv('{place}', columns=struct_pack({listed.replace(":", ":=")}),
        delim='{delimiter}', quote='', escape='', header=false, auto_detect=false,
        strict_mode=false)"""


def view(name: str, place: str, delimiter: str, columns: str) -> str:
    """Spark's."""
    return f"""CREATE TEMP VIEW {name} ({columns}) USING csv
        OPTIONS (path '{place}', sep '{delimiter}', quote '');"""


LINES = table("{0}", "\x01", l="VARCHAR")
PATTERN = "[a-z]+tion"

# The fastest form tried: most words are grouped before the rarer separators are looked for.
WORDCOUNT = Work(
    ours="wordcount {0} {out}",
    hadoop=(f"{EXAMPLES} wordcount", "{0} {out}"),
    digest=digests.by_word,
    duckdb=f"""SELECT w, sum(n)::BIGINT FROM (
        SELECT n, unnest(string_split(
          replace(replace(replace(x, chr(9), ' '), chr(12), ' '), chr(13), ' '), ' ')) w
        FROM (SELECT x, count(*) n FROM (SELECT unnest(string_split(l, ' ')) x FROM {LINES})
              WHERE x <> '' GROUP BY x))
      WHERE w <> '' GROUP BY w ORDER BY w""",
    spark="""SELECT concat(w, '\t', count(*))
      FROM (SELECT explode(split(replace(replace(value, '\t', ' '), '\f', ' '), ' ')) w
            FROM text.`{0}`)
      WHERE w <> '' GROUP BY w SORT BY w""",
)
TERASORT = Work(
    ours="terasort {0} {out}",
    hadoop=(f"{EXAMPLES} terasort", "{0} {out}"),
    digest=digests.of_bytes,
    duckdb=f"FROM {LINES} ORDER BY l[1:10]",
    spark="SELECT value FROM text.`{0}` ORDER BY value",
    shell="sort --parallel=2 --buffer-size=4G {0}",
    replicas=1,
)
GREP = Work(
    ours=f"grep {{0}} {{out}} {PATTERN}",
    hadoop=(f"{EXAMPLES} grep", f"{{0}} {{out}} {PATTERN}"),
    digest=digests.ranked,
    duckdb=f"""SELECT count(*) n, m FROM (SELECT unnest(regexp_extract_all(l, '{PATTERN}')) m
      FROM {LINES}) GROUP BY m ORDER BY n DESC""",
    spark=f"""SELECT concat(count(*), '\t', m)
      FROM (SELECT explode(regexp_extract_all(value, '{PATTERN}', 0)) m FROM text.`{{0}}`)
      GROUP BY m ORDER BY count(*) DESC""",
    shell=f"""half() {{{{ split -n l/$1/2 {{0}} | grep -aoE '{PATTERN}' | sort; }}}}
      sort -m <(half 1) <(half 2) | uniq -c | sort -rn | sed 's/^ *//; s/ /\t/' """,
)
JOIN = Work(
    ours="join {0} {1} {out}",
    hadoop=("Join", "{0} {1} {out}"),
    digest=digests.in_any_order,
    duckdb="FROM {} l JOIN {} r USING (k)".format(
        table("{0}", "\t", k="VARCHAR", a="VARCHAR"), table("{1}", "\t", k="VARCHAR", b="VARCHAR")
    ),
    spark=view("l", "{0}", "\t", "k STRING, a STRING")
    + view("r", "{1}", "\t", "k STRING, b STRING")
    + "SELECT concat_ws('\t', k, a, b) FROM l JOIN r USING (k)",
    shell="join -t '\t' <(sort -S 2G {0}) <(sort -S 2G {1})",
    replicas=1,
)
SECONDARY_SORT = Work(
    ours="secondarysort {0} {out}",
    hadoop=(f"{EXAMPLES} secondarysort", "{0} {out}"),
    digest=digests.by_number,
    duckdb=f"FROM {table('{0}', ' ', a='INT', b='INT')} ORDER BY a, b",
    spark=view("pairs", "{0}", " ", "a INT, b INT")
    + "SELECT concat(a, '\t', b) FROM (FROM pairs DISTRIBUTE BY a) SORT BY a, b",
    replicas=1,
)
PIPES = f"-files {','.join(map(str, SCRIPTS))} -input {{0}} -output {{out}}"
PIPES += " -mapper split_words.py -reducer sum_counts.py"
STREAMING = Work(
    ours=f"streaming {PIPES}",
    hadoop=("org.apache.hadoop.streaming.HadoopStreaming", PIPES),
    digest=digests.by_word,
)

START_UP = "Start-up: WordCount, 1 MiB"
WORKS: dict[str, Callable[[], Work]] = {
    START_UP: lambda: WORDCOUNT.on(corpora.english(1)),
    "WordCount, 512 MiB of English": lambda: WORDCOUNT.on(corpora.english(512)),
    "WordCount, 1 GiB of C": lambda: WORDCOUNT.on(corpora.code()),
    "WordCount, 256 MiB in gzip": lambda: WORDCOUNT.on(corpora.gzipped()),
    "WordCount, 256 MiB of URLs": lambda: WORDCOUNT.on(corpora.urls()),
    "WordCount, 256 MiB of CJK": lambda: WORDCOUNT.on(corpora.cjk()),
    "terasort, 1 GB": lambda: TERASORT.on(corpora.rows()),
    "grep, 512 MiB": lambda: GREP.on(corpora.english(512)),
    "join, 0.5 and 4 million rows": lambda: JOIN.on(corpora.customers(), corpora.orders()),
    "Secondary sort, 10 million pairs": lambda: SECONDARY_SORT.on(corpora.pairs(skew=0)),
    "The same, 90% under one key": lambda: SECONDARY_SORT.on(corpora.pairs(skew=0.9)),
    "Streaming in Python, 64 MiB": lambda: STREAMING.on(corpora.english(64)),
}
