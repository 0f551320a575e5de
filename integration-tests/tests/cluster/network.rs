//! Hosts in network namespaces of their own, joined by a bridge with packets of 1,500 bytes.

use std::fs::File;
use std::os::fd::AsFd;
use std::process::Command;

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use crate::harness::{HDFS, User, succeeded};

/// The thread that makes it, and what that starts from then on, is on the bridge too.
pub struct Network {
    prefix: String,
    hosts: Vec<String>,
}

/// The address of the bridge itself.
pub const OWN_ADDRESS: &str = "10.9.0.254";

fn ip(words: &str) {
    succeeded(Command::new("ip").args(words.split(' ')).output().unwrap());
}

impl Network {
    pub fn new(hosts: &[&str]) -> Self {
        let prefix = format!("minihdfs-{:08x}", rand::random::<u32>());
        let network = Self { prefix, hosts: hosts.iter().map(|&host| host.to_owned()).collect() };
        let hub = network.namespace("hub");
        ip(&format!("netns add {hub}"));
        let file = File::open(format!("/run/netns/{hub}")).unwrap();
        move_into_link_name_space(file.as_fd(), Some(LinkNameSpaceType::Network)).unwrap();
        ip("link set dev lo up");
        ip("link add name hub0 up mtu 1500 type bridge");
        ip(&format!("address add {OWN_ADDRESS}/24 dev hub0"));
        for host in hosts {
            let (space, address) = (network.namespace(host), network.address(host));
            ip(&format!("netns add {space}"));
            ip(&format!(
                "link add name {host} up master hub0 type veth peer name eth0 netns {space}"
            ));
            ip(&format!("-n {space} address add {address}/24 dev eth0"));
            ip(&format!("-n {space} link set dev eth0 mtu 1500 up"));
            ip(&format!("-n {space} link set dev lo up"));
            network.filter(host, "add table inet faults");
            network.filter(host, "add chain inet faults in { type filter hook input priority 0; }");
        }
        network
    }

    fn namespace(&self, host: &str) -> String {
        format!("{}-{host}", self.prefix)
    }

    pub fn address(&self, host: &str) -> String {
        format!("10.9.0.{}", 1 + self.hosts.iter().position(|known| known == host).unwrap())
    }

    /// A program that is to run on `host`.
    pub fn command(&self, host: &str, program: &str) -> Command {
        let mut command = Command::new("nsenter");
        command.arg(format!("--net=/run/netns/{}", self.namespace(host))).arg(program);
        command
    }

    /// `hdfs`, as `user` would run it on `host`.
    pub fn hdfs(&self, host: &str, user: &User, words: &str) -> Command {
        let mut command = self.command(host, HDFS);
        command.args(words.split(' ')).env("HDFS_HOME", &user.home);
        command
    }

    fn filter(&self, host: &str, order: &str) {
        succeeded(self.command(host, "nft").arg(order).output().unwrap());
    }

    /// Has `host` drop the packets that it receives and that `condition` matches.
    pub fn drop_at(&self, host: &str, condition: &str) {
        self.filter(host, &format!("add rule inet faults in iifname eth0 {condition} drop"));
    }

    pub fn heal(&self) {
        self.hosts.iter().for_each(|host| self.filter(host, "flush chain inet faults in"));
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        for host in self.hosts.iter().map(String::as_str).chain(["hub"]) {
            let _ = Command::new("ip").args(["netns", "delete", &self.namespace(host)]).output();
        }
    }
}
