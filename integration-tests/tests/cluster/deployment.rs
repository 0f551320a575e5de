//! The steps of docs/deployment.md, on hosts with names and IPv6 addresses, as a user other than root.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use tempfile::TempDir;

use crate::harness::*;
use crate::network::Network;

const HOSTS: [&str; 5] = ["one", "two", "three", "four", "laptop"];

struct Site {
    network: Network,
    folder: TempDir,
}

impl Site {
    fn new() -> Self {
        let (network, folder) =
            (Network::new(&HOSTS), TempDir::with_prefix("minihdfs-test-").unwrap());
        fs::set_permissions(folder.path(), PermissionsExt::from_mode(0o777)).unwrap();
        fs::copy(HDFS, folder.path().join("hdfs")).unwrap();
        let site = Self { network, folder };
        for (number, host) in (1..).zip(HOSTS) {
            site.as_root(host, &format!("ip address add fd09::{number}/64 dev eth0 nodad"));
        }
        let names = (1..).zip(HOSTS).map(|(number, host)| format!("fd09::{number} {host}.test\n"));
        fs::write(site.folder.path().join("hosts"), names.collect::<String>()).unwrap();
        site
    }

    fn as_root(&self, host: &str, script: &str) {
        succeeded(self.network.command(host, "sh").args(["-ec", script]).output().unwrap());
    }

    /// One line of the shell, run by `nobody` on `host`.
    fn shell(&self, host: &str, line: &str) -> Command {
        let enter = format!(
            "mount --bind hosts /etc/hosts; hostname {host}; exec setpriv --reuid 65534 --regid 65534 --clear-groups sh -ec \"exec $0\""
        );
        let mut command = self.network.command(host, "unshare");
        command
            .args(["--mount", "--uts", "sh", "-ec", &enter, line])
            .current_dir(self.folder.path());
        command.env_clear().env("PATH", format!("{}:/usr/bin:/bin", self.folder.path().display()));
        command.env("HOME", self.folder.path().join(host));
        command
    }

    #[track_caller]
    fn ok(&self, host: &str, line: &str) -> String {
        String::from_utf8(succeeded(self.shell(host, line).output().unwrap())).unwrap()
    }

    fn start(&self, host: &str, line: &str) -> Process {
        Process::spawn(self.shell(host, line))
    }

    fn await_report(&self, what: &str, times: usize) {
        wait_until(what, || {
            let report = self.shell("one", "hdfs admin report").output().unwrap().stdout;
            String::from_utf8_lossy(&report).matches(what).count() == times
        });
    }

    fn doctor(&self) -> String {
        String::from_utf8(self.shell("laptop", "hdfs doctor").output().unwrap().stdout).unwrap()
    }
}

#[test]
fn machines_and_a_laptop_join_by_invitation_and_outlive_a_firewall_and_a_new_address() {
    let site = Site::new();
    site.ok("one", "mkdir nn1 four");
    fs::write(site.folder.path().join("nn1/config.toml"), "[gateway]\nweb = \"[::]:9870\"\n")
        .unwrap();
    let first = site.start("one", "hdfs namenode --dir nn1 --create one.test:8020");
    site.await_report(" leader ", 1);

    // The fourth is behind a NAT, which has another port on its outside.
    let advertised = "[datanode]\nlisten = \"[::]:9866\"\nadvertise = \"four.test:19866\"\n";
    fs::write(site.folder.path().join("four/config.toml"), advertised).unwrap();
    site.as_root("four", "nft 'add table ip6 nat; add chain ip6 nat in { type nat hook prerouting priority -100; }; add rule ip6 nat in udp dport 19866 redirect to :9866'");
    let join = site.ok("one", "hdfs admin invite datanode");
    let _datanodes = ["two", "three", "four"]
        .map(|host| site.start(host, &format!("{} --dir {host}", join.trim())));
    let _namenodes = [("nn2", "two"), ("nn3", "three")].map(|(name, host)| {
        let join = site.ok("one", &format!("hdfs admin invite namenode {name}@{host}.test:8020"));
        site.start(host, &format!("{} --dir {name}", join.trim()))
    });
    site.await_report(" live ", 3);
    site.await_report(" follower ", 2);
    site.await_report("[fd09::4]:19866", 1);

    site.ok("laptop", &site.ok("one", "hdfs admin invite user alice"));
    let text = random_text(20_000);
    fs::write(site.folder.path().join("book"), &text).unwrap();
    site.ok("laptop", "hdfs put -Ddfs.blocksize=64k book book");
    let count_words = |output: &str| {
        site.ok("laptop", &format!("hdfs run wordcount --reducers 3 book {output}"));
        assert_eq!(
            sorted_lines(&site.ok("laptop", &format!("hdfs cat '{output}/part-*'"))),
            word_counts(&text)
        );
    };
    count_words("first");
    let (token, trust) =
        (site.ok("laptop", "hdfs admin token"), "--cacert nn1/web-certificate.pem");
    let url = "'https://one.test:9870/files/user/alice/book?download'";
    assert!(
        site.ok("laptop", &format!("curl -sSf {trust} --oauth2-bearer {} {url}", token.trim()))
            == text
    );

    assert!(site.doctor().contains("ok   UDP reaches every server"), "{}", site.doctor());
    site.network.drop_at("three", "ip6 saddr fd09::5 meta l4proto udp");
    assert!(site.doctor().contains("three at [fd09::3]"), "{}", site.doctor());
    site.network.heal();

    site.as_root(
        "four",
        "ip address del fd09::4/64 dev eth0; ip address add fd09::44/64 dev eth0 nodad",
    );
    let hosts = site.folder.path().join("hosts");
    fs::write(&hosts, fs::read_to_string(&hosts).unwrap().replace("::4 ", "::44 ")).unwrap();
    site.await_report("[fd09::44]:19866", 1);
    site.as_root(
        "two",
        "ip address del fd09::2/64 dev eth0; ip address add fd09::22/64 dev eth0 nodad",
    );
    fs::write(&hosts, fs::read_to_string(&hosts).unwrap().replace("::2 ", "::22 ")).unwrap();
    site.await_report("[fd09::22]", 1);
    site.await_report(" follower ", 2);
    drop(first);
    count_words("second");
}
