//! Requests over HTTP, which follow no redirect and take any status.

use ureq::Agent;
use ureq::http::{HeaderMap, Request};

pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }
}

pub fn request(method: &str, url: &str, headers: &[(&str, &str)], body: &[u8]) -> Reply {
    let agent = Agent::config_builder().http_status_as_error(false).max_redirects(0).proxy(None);
    let request = Request::builder().method(method).uri(url);
    let request = headers.iter().fold(request, |request, &(name, text)| request.header(name, text));
    let (head, mut body) =
        agent.build().new_agent().run(request.body(body).unwrap()).unwrap().into_parts();
    let body = body.with_config().read_to_vec().unwrap();
    Reply { status: head.status.as_u16(), headers: head.headers, body }
}

pub fn get(url: &str, headers: &[(&str, &str)]) -> Reply {
    request("GET", url, headers, b"")
}
