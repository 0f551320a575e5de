//! The web pages. Templates escape all that they show, and the browser is told to run nothing else.

mod blocks;
mod files;
mod jobs;
mod overview;
mod session;
mod show;
mod timeline;

use std::sync::Arc;

use askama::Template;
use axum::Router;
use axum::http::header::{self, CONTENT_TYPE};
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::map_response;
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};
use minihdfs_proto::{Error, Remedy};

use crate::gate::Gate;

const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; \
                      connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub fn routes(gate: Arc<Gate>) -> Router {
    let files = get(files::show).put(files::upload);
    let asset =
        |kind: &'static str, text: &'static str| get(async move || ([(CONTENT_TYPE, kind)], text));
    Router::new()
        .route("/", get(overview::show))
        .route("/files", files.clone())
        .route("/files/", files.clone())
        .route("/files/{*path}", files)
        .route("/jobs", get(jobs::list))
        .route("/jobs/{job}", get(jobs::show))
        .route("/jobs/{job}/kill", post(jobs::kill))
        .route("/jobs/{job}/{attempt}", get(jobs::attempt))
        .route("/sign-in", get(session::sign_in))
        .route("/sign-out", post(session::sign_out))
        .route("/style.css", asset("text/css", include_str!("../../static/style.css")))
        .route("/script.js", asset("text/javascript", include_str!("../../static/script.js")))
        .route("/icon.svg", asset("image/svg+xml", include_str!("../../static/icon.svg")))
        .fallback(async || Problem::new(StatusCode::NOT_FOUND, "There is no such page."))
        .layer(map_response(harden))
        .with_state(gate)
}

async fn harden(mut response: Response) -> Response {
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    response
        .headers_mut()
        .extend(headers.map(|(name, text)| (name, HeaderValue::from_static(text))));
    response
}

/// What every page has around it.
#[derive(Default)]
struct Frame {
    title: String,
    /// Which link of the menu it is under.
    section: &'static str,
    user: String,
    /// Its script fetches it again every moment.
    is_live: bool,
}

type Page = Result<Response, Problem>;

fn render(page: impl Template) -> Page {
    let failed = |error: askama::Error| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, error);
    Ok(Html(page.render().map_err(failed)?).into_response())
}

#[derive(Template)]
#[template(path = "problem.html")]
struct Problem {
    frame: Frame,
    status: StatusCode,
    message: String,
}

impl Problem {
    fn new(status: StatusCode, message: impl ToString) -> Self {
        let title = match status {
            StatusCode::UNAUTHORIZED => "Sign in",
            StatusCode::SERVICE_UNAVAILABLE => "The cluster does not answer",
            other => other.canonical_reason().unwrap_or_default(),
        };
        let is_live = status == StatusCode::SERVICE_UNAVAILABLE;
        let frame = Frame { title: title.to_owned(), is_live, ..Frame::default() };
        Self { frame, status, message: message.to_string() }
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::NotFound(_) | Error::NoJob(_) => StatusCode::NOT_FOUND,
            Error::Denied(_) | Error::QuotaExceeded { .. } => StatusCode::FORBIDDEN,
            Error::Exists(_) | Error::LeaseHeld { .. } => StatusCode::CONFLICT,
            Error::NoCluster(_) | Error::Unreadable { .. } => StatusCode::SERVICE_UNAVAILABLE,
            _ if error.remedy() == Remedy::Retry => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::BAD_REQUEST,
        };
        Self::new(status, error)
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let mut response = (self.status, Html(self.render().unwrap_or_default())).into_response();
        if self.status == StatusCode::UNAUTHORIZED {
            response
                .headers_mut()
                .insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}
