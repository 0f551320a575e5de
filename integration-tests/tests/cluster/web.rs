//! The pages, as a script sees them.

use crate::harness::*;
use crate::http::{get, request};

fn site(cluster: &Cluster) -> String {
    cluster.json("cluster status --json")["web"].as_str().unwrap().to_owned()
}

fn bearer(user: &User, options: &str) -> String {
    format!("Bearer {}", user.ok(&format!("admin token {options}")).trim())
}

#[test]
fn each_user_sees_what_their_permissions_allow_and_strangers_nothing() {
    let cluster = Cluster::start(1, "");
    let site = site(&cluster);
    cluster.ok("admin add-user ann ann");
    cluster.feed("put - secret", b"the admin's words");
    let job = cluster.json("run wordcount --json secret /out");
    let (tracking, id) = (job["tracking_address"].as_str().unwrap(), job["id"].as_str().unwrap());
    let home = cluster.ok("ls -C /user").lines().find(|it| *it != "/user/ann").unwrap().to_owned();
    let secret = format!("{site}/files{home}/secret?download");
    let status = |url: &str, token: &str| get(url, &[("Authorization", token)]).status;

    let (admin, ann) = (bearer(&cluster, ""), bearer(&cluster.at("ann"), ""));
    let (expired, mut forged) = (bearer(&cluster, "--for 0s"), admin.clone());
    forged.replace_range(50..51, if &admin[50..51] == "A" { "B" } else { "A" });
    for url in [&secret, tracking] {
        let statuses = [&admin, &ann, &expired, &forged, ""].map(|token| status(url, token));
        assert_eq!(statuses, [200, 403, 401, 401, 401], "{url}");
    }
    assert!(!get(&format!("{site}/jobs"), &[("Authorization", &ann)]).text().contains(id));
    assert_eq!(
        request("PUT", &format!("{site}/files/x"), &[("Authorization", &ann)], b"").status,
        403
    );
    cluster
        .at("ann")
        .fails(&format!("admin token {}", &home["/user/".len()..]), "only an administrator");

    assert_eq!(status(&site, &ann), 200);
    cluster.ok("admin revoke-user ann");
    assert_eq!(status(&site, &ann), 403);
}

#[test]
fn a_link_signs_a_browser_in_but_no_other_site_can_make_it_act() {
    let cluster = Cluster::start(1, "");
    let (site, link) = (site(&cluster), cluster.ok("ui").trim().to_owned());
    assert_eq!(get(&link, &[("Sec-Fetch-Site", "cross-site")]).status, 403);
    let link_token = format!("Bearer {}", link.split_once("token=").unwrap().1);
    assert_eq!(get(&site, &[("Authorization", &link_token)]).status, 401);
    let signed_in = get(&link, &[]);
    let (cookie, attributes) = signed_in.header("set-cookie").split_once(';').unwrap();
    assert!(attributes.contains("HttpOnly"));

    let (url, bytes) = (format!("{site}/files/tmp/a%2Bb%20%3Cb%3E%25"), random_bytes(3 * MIB));
    let upload =
        |origin| request("PUT", &url, &[("Cookie", cookie), ("Origin", origin)], &bytes[..100]);
    assert_eq!([upload("http://127.0.0.1:1").status, upload("null").status], [403, 403]);
    assert_eq!([upload(&site).status, upload(&site).status], [201, 409]);
    request("PUT", &format!("{url}?overwrite"), &[("Cookie", cookie), ("Origin", &site)], &bytes);
    assert_eq!(cluster.ok("ls -C /tmp"), "/tmp/a+b <b>%\n");
    let download = get(&format!("{url}?download"), &[("Cookie", cookie)]);
    assert!(
        download.body == bytes && download.header("content-disposition").starts_with("attachment")
    );
    assert!(!get(&format!("{site}/files/tmp"), &[("Cookie", cookie)]).text().contains("<b>"));
}

#[test]
fn metrics_and_health_follow_the_cluster_and_have_what_the_alerts_need() {
    let cluster = Cluster::start(2, "");
    cluster.feed("put -Ddfs.replication=1 - /file", b"x");
    let nodes = cluster.json("cluster status --json")["nodes"].as_array().unwrap().clone();
    let urls: Vec<_> = nodes.iter().map(|node| node["web"].as_str().unwrap()).collect();
    let metrics = |url: &str| get(&format!("{url}/metrics"), &[]).text();
    let health = |url: &str| get(&format!("{url}/health"), &[]).status;
    assert!(urls.iter().all(|url| health(url) == 200));
    let all: String = urls.iter().map(|url| metrics(url)).collect();
    let rules = std::fs::read_to_string(repository("deploy/alerts.yml")).unwrap();
    let words = rules.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    for name in words.filter(|word| word.starts_with("minihdfs_")) {
        assert!(all.contains(&format!("# TYPE {name} ")), "{name}");
    }

    let holder = cluster.hosts("/file").remove(0);
    cluster.kill(&holder);
    let is_one = |name: &str| {
        let text = metrics(urls[0]);
        text.lines().any(|line| line.starts_with(name) && line.ends_with(" 1.0"))
    };
    wait_until("the block is missed", || is_one("minihdfs_blocks_unreadable"));
    let overview = get(urls[0], &[("Authorization", &bearer(&cluster, ""))]).text();
    assert!(overview.contains("Some data cannot be read"));
    cluster.kill(&["nn1"]);
    let survivor = if holder == ["dn1"] { urls[2] } else { urls[1] };
    assert_eq!(health(survivor), 503);
}
