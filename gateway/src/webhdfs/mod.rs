//! WebHDFS. The second step of a transfer is at the address that the first was, so one port is enough.

mod changes;
mod queries;
mod transfers;

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{ConnectInfo, State};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use axum::{Json, Router};
use futures::StreamExt;
use minihdfs_client::{Client, DfsPath};
use minihdfs_proto::security::Purpose;
use serde_json::json;
pub use transfers::Openings;

use crate::gate::{Caller, Gate, bearer};
use crate::hadoop::{Exception, Outcome};
use crate::transfer::path_after;

const PREFIX: &str = "/webhdfs/v1";
/// Parts of the names of operations on what minihdfs does not have.
const LACKING: [&str; 9] = [
    "SNAPSHOT",
    "ACL",
    "XATTR",
    "ECPOLIC",
    "ECCODEC",
    "STORAGE",
    "SYMLINK",
    "LINKTARGET",
    "DELEGATIONTOKEN",
];

pub fn routes(gate: Arc<Gate>) -> Router {
    let paths = ["", "/", "/{*path}"].map(|rest| format!("{PREFIX}{rest}"));
    paths
        .iter()
        .fold(Router::new(), |router, path| router.route(path, any(answer)))
        .with_state(gate)
}

/// Names are in lower case.
struct Parameters(HashMap<String, String>);

impl Parameters {
    fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|text| !text.is_empty())
    }

    fn parsed<T>(&self, name: &str, parse: impl FnOnce(&str) -> Option<T>) -> Outcome<Option<T>> {
        self.text(name).map(|text| parse(text).ok_or_else(|| invalid(name, text))).transpose()
    }

    fn get<T: FromStr>(&self, name: &str) -> Outcome<Option<T>> {
        self.parsed(name, |text| text.parse().ok())
    }

    fn required<T: FromStr>(&self, name: &str) -> Outcome<T> {
        self.get(name)?.ok_or_else(|| invalid(name, "it is missing"))
    }

    fn flag(&self, name: &str) -> Outcome<Option<bool>> {
        self.parsed(name, |text| text.to_ascii_lowercase().parse().ok())
    }

    fn mode(&self, default: u16) -> Outcome<u16> {
        let octal = |text: &str| u16::from_str_radix(text, 8).ok().filter(|&mode| mode <= 0o1777);
        Ok(self.parsed("permission", octal)?.unwrap_or(default))
    }
}

/// Java's client looks for these words.
fn invalid(name: &str, problem: &str) -> Exception {
    let message = format!("Invalid value for webhdfs parameter \"{name}\": {problem}");
    Exception::new(Exception::ILLEGAL_ARGUMENT, message)
}

struct Request<'a> {
    gate: &'a Gate,
    caller: Caller,
    parts: &'a Parts,
    path: DfsPath,
    parameters: Parameters,
}

impl Request<'_> {
    fn client(&self) -> &Client {
        &self.caller.client
    }
}

async fn answer(
    State(gate): State<Arc<Gate>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    parts: Parts,
    body: Body,
) -> Response {
    let pairs = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
    let parameters = Parameters(pairs.map(|(name, it)| (name.to_lowercase(), it.into())).collect());
    let mut body = Some(body);
    let mut response = match identify(&gate, &parts, &parameters, peer.ip()) {
        Ok(caller) => dispatch(&gate, caller, &parts, parameters, &mut body)
            .await
            .unwrap_or_else(|it| failure(status_of(&it), it)),
        Err(refusal) => failure(StatusCode::UNAUTHORIZED, refusal),
    };
    // Most clients read no reply until they have sent all, unless they asked whether to send it.
    if let Some(body) = body.filter(|_| !parts.headers.contains_key(header::EXPECT)) {
        let mut pieces = body.into_data_stream();
        let drain = async { while let Some(Ok(_)) = pieces.next().await {} };
        let _ = tokio::time::timeout(std::time::Duration::from_secs(60), drain).await;
    }
    let headers =
        [(header::X_CONTENT_TYPE_OPTIONS, "nosniff"), (header::CACHE_CONTROL, "no-store")];
    response
        .headers_mut()
        .extend(headers.map(|(name, it)| (name, header::HeaderValue::from_static(it))));
    response
}

fn host(parts: &Parts) -> Option<Authority> {
    parts.headers.get(header::HOST)?.as_bytes().try_into().ok()
}

fn identify(gate: &Gate, parts: &Parts, parameters: &Parameters, peer: IpAddr) -> Outcome<Caller> {
    let caller = match parameters.text("delegation").or(bearer(&parts.headers)) {
        Some(token) => gate.admit(token, Purpose::Access, peer),
        None if may_be_another_site(gate, parts) => {
            return Err(Exception::new(Exception::DENIED, "a web page must show a token"));
        }
        None => gate.believe(parameters.text("user.name").unwrap_or_default(), peer),
    }?;
    if parameters.text("doas").is_some_and(|other| other != caller.identity.name) {
        return Err(Exception::new(
            Exception::DENIED,
            "nobody may act for another; use their token",
        ));
    }
    Ok(caller)
}

/// A browser lets any site send requests to loopback, even under a host name of the site's own.
fn may_be_another_site(gate: &Gate, parts: &Parts) -> bool {
    let is_browser = parts
        .headers
        .get(header::USER_AGENT)
        .is_some_and(|it| it.as_bytes().starts_with(b"Mozilla"));
    let is_typed = parts.headers.get("sec-fetch-site").is_some_and(|site| site == "none");
    let is_local = |host: Authority| {
        host.host() == "localhost" || host.host().trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
    };
    let is_renamed = !gate.is_secure && !host(parts).is_some_and(is_local);
    is_renamed || parts.headers.contains_key(header::ORIGIN) || is_browser && !is_typed
}

async fn dispatch(
    gate: &Gate,
    caller: Caller,
    parts: &Parts,
    parameters: Parameters,
    body: &mut Option<Body>,
) -> Outcome<Response> {
    caller.require_service().await?;
    let operation = parameters.required::<String>("op")?.to_uppercase();
    let request =
        Request { gate, caller, parts, path: path_after(PREFIX, parts.uri.path())?, parameters };
    if ["GETFILESTATUS", "OPEN", "RENAME"].contains(&operation.as_str()) {
        gate.openings.wait_for(&request.path).await;
    }
    let answered = match (&parts.method, operation.as_str()) {
        (&Method::GET, "OPEN") => Some(request.open().await?),
        (&Method::GET, "GETFILECHECKSUM") => Some(request.checksum().await?),
        (&Method::PUT, "CREATE") => Some(request.create(body).await?),
        (&Method::POST, "APPEND") => Some(request.append(body).await?),
        (&Method::GET, operation) => request.query(operation).await?,
        (method, operation) => request.change(method, operation).await?,
    };
    answered.ok_or_else(|| match LACKING.iter().any(|part| operation.contains(part)) {
        true => Exception::unsupported(&operation),
        false => invalid("op", &format!("there is no {} operation {operation}", parts.method)),
    })
}

fn status_of(exception: &Exception) -> StatusCode {
    match exception.class {
        Exception::NOT_FOUND => StatusCode::NOT_FOUND,
        Exception::ILLEGAL_ARGUMENT | Exception::BAD_ARGUMENT | Exception::UNSUPPORTED => {
            StatusCode::BAD_REQUEST
        }
        _ => StatusCode::FORBIDDEN,
    }
}

fn failure(status: StatusCode, exception: Exception) -> Response {
    let (name, Exception { class, message }) = (exception.short_name(), &exception);
    let fields = json!({"exception": name, "javaClassName": class, "message": message});
    (status, Json(json!({"RemoteException": fields}))).into_response()
}
