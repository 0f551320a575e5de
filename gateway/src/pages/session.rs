//! Who is looking: a script with a token, or a browser with a cookie from a sign-in link.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{ConnectInfo, FromRequestParts, Query, State};
use axum::http::header::{COOKIE, HOST, ORIGIN, SET_COOKIE};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect};
use minihdfs_proto::Result;
use minihdfs_proto::rpc::Call;
use minihdfs_proto::security::{Claims, Purpose};
use serde::Deserialize;

use super::{Frame, Page, Problem};
use crate::TokenText;
use crate::gate::{Caller, Gate, bearer};

const SESSION: Duration = Duration::from_secs(12 * 3600);
/// A page says that the cluster does not answer, rather than wait as a command would.
const PATIENCE: Duration = Duration::from_secs(3);

pub struct Visitor(pub Caller);

impl Visitor {
    pub(super) fn frame(&self, section: &'static str, title: &str, is_live: bool) -> Frame {
        Frame { title: title.to_owned(), section, user: self.0.identity.name.to_string(), is_live }
    }

    pub async fn ask<C: Call>(&self, call: &C) -> Result<C::Reply> {
        self.0.client.namenodes().call_within(call, PATIENCE).await
    }
}

impl FromRequestParts<Arc<Gate>> for Visitor {
    type Rejection = axum::response::Response;

    async fn from_request_parts(
        parts: &mut Parts,
        gate: &Arc<Gate>,
    ) -> Result<Self, Self::Rejection> {
        visitor(parts, gate).map_err(IntoResponse::into_response)
    }
}

fn visitor(
    Parts { method, headers, extensions, .. }: &Parts,
    gate: &Gate,
) -> Result<Visitor, Problem> {
    if bearer(headers).is_none() && !method.is_safe() && !is_from_own_page(headers) {
        return Err(Problem::new(StatusCode::FORBIDDEN, "Only this site's own pages can do that."));
    }
    let cookies = headers.get_all(COOKIE).into_iter().filter_map(|value| value.to_str().ok());
    let mut cookies =
        cookies.flat_map(|line| line.split(';')).filter_map(|it| it.trim().split_once('='));
    let cookie = cookies.find(|(name, _)| *name == cookie_name(gate)).map(|(_, token)| token);
    let token = bearer(headers).or(cookie).ok_or(Problem::new(StatusCode::UNAUTHORIZED, ""))?;
    let peer = extensions
        .get::<ConnectInfo<SocketAddr>>()
        .map_or(Ipv4Addr::UNSPECIFIED.into(), |peer| peer.ip());
    gate.admit(token, Purpose::Access, peer).map(Visitor).map_err(unauthorized)
}

fn unauthorized(error: minihdfs_proto::Error) -> Problem {
    Problem::new(StatusCode::UNAUTHORIZED, error)
}

/// Browsers name the origin of every request that can change something.
fn is_from_own_page(headers: &HeaderMap) -> bool {
    let text = |name| headers.get(name)?.to_str().ok();
    let origin = text(ORIGIN).and_then(|origin| origin.split_once("://"));
    origin.is_some_and(|(_, host)| Some(host) == text(HOST))
}

/// Cookies are shared among a host's ports, so each cluster has its own name.
fn cookie_name(gate: &Gate) -> String {
    format!("minihdfs-{}", gate.port)
}

fn set_cookie(gate: &Gate, value: &str, lifetime: Duration, next: &str) -> Page {
    let (name, seconds) = (cookie_name(gate), lifetime.as_secs());
    let secure = if gate.is_secure { "; Secure" } else { "" };
    let cookie =
        format!("{name}={value}; Max-Age={seconds}; Path=/; HttpOnly; SameSite=Lax{secure}");
    Ok(([(SET_COOKIE, cookie)], Redirect::to(next)).into_response())
}

#[derive(Deserialize)]
pub struct Link {
    token: String,
}

pub(super) async fn sign_in(
    State(gate): State<Arc<Gate>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    headers: HeaderMap,
    Query(link): Query<Link>,
) -> Page {
    // Otherwise another site could sign the browser in as somebody else.
    if headers.get("sec-fetch-site").is_some_and(|site| site != "none" && site != "same-origin") {
        return Err(Problem::new(StatusCode::FORBIDDEN, "Paste this link into the address bar."));
    }
    let caller = gate.admit(&link.token, Purpose::SignIn, peer.ip()).map_err(unauthorized)?;
    let session = gate.signer.sign(Claims::new(&caller.identity, Purpose::Access, SESSION));
    set_cookie(&gate, &session.to_text(), SESSION, "/")
}

pub(super) async fn sign_out(State(gate): State<Arc<Gate>>, _: Visitor) -> Page {
    set_cookie(&gate, "", Duration::ZERO, "/")
}
