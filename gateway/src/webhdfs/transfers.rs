//! The operations that take two steps. The first finds what it can of their errors, since many
//! clients look at no status in the second.

use std::hash::{BuildHasher, RandomState};

use axum::Json;
use axum::body::Body;
use axum::http::StatusCode;
use axum::http::header::LOCATION;
use axum::response::{IntoResponse, Response};
use minihdfs_client::{CreateOptions, DfsPath, Error, FileStatus};
use serde_json::json;
use tokio::sync::RwLock;

use super::{Request, host, invalid};
use crate::gate::bearer;
use crate::hadoop::{Exception, Outcome, checksum, files};
use crate::transfer::{self, escape};

const SECOND_STEP: &str = "datanode";
const READ: u16 = 4;
const WRITE: u16 = 2;

/// Java's client takes a file for open as soon as it has sent the head of its request. So that its
/// next request finds it so, that one waits for the openings under way.
#[derive(Default)]
pub struct Openings([RwLock<()>; 32], RandomState);

impl Openings {
    fn of(&self, path: &DfsPath) -> &RwLock<()> {
        &self.0[self.1.hash_one(path.as_str()) as usize % self.0.len()]
    }

    pub(super) async fn wait_for(&self, path: &DfsPath) {
        // A head that has arrived on a new connection takes these turns to be accepted and read.
        for _ in 0..3 {
            tokio::task::yield_now().await;
        }
        drop(self.of(path).write().await);
    }
}

impl Request<'_> {
    fn is_first_step(&self) -> bool {
        self.parameters.text(SECOND_STEP).is_none()
    }

    fn origin(&self, schemes: [&str; 2]) -> Outcome<String> {
        let host = host(self.parts).ok_or_else(|| invalid("Host", "the header is missing"))?;
        Ok(format!("{}://{host}", schemes[usize::from(self.gate.is_secure)]))
    }

    fn redirect(&self) -> Outcome<Response> {
        // Java sends letters outside ASCII as they are, and cannot read them in a header.
        let asked = self.parts.uri.path_and_query().map_or("", |it| it.as_str());
        let asked = percent_encoding::utf8_percent_encode(asked, percent_encoding::CONTROLS);
        let mut url = format!("{}{asked}&{SECOND_STEP}=true", self.origin(["http", "https"])?);
        if let Some(token) =
            bearer(&self.parts.headers).filter(|_| self.parameters.text("delegation").is_none())
        {
            url.extend(["&delegation=", &escape(token)]);
        }
        Ok(match self.parameters.flag("noredirect")? {
            Some(true) => Json(json!({"Location": url})).into_response(),
            _ => (StatusCode::TEMPORARY_REDIRECT, [(LOCATION, url)]).into_response(),
        })
    }

    async fn require_file(&self, access: u16) -> Outcome<FileStatus> {
        let (client, path) = (self.client(), &self.path);
        let (file, ()) = tokio::try_join!(client.stat(path), client.check_access(path, access))?;
        if file.is_folder { Err(Error::IsAFolder(path.clone()).into()) } else { Ok(file) }
    }

    pub(super) async fn open(&self) -> Outcome<Response> {
        let offset = self.parameters.get("offset")?.unwrap_or(0);
        let wanted: u64 = self.parameters.get("length")?.unwrap_or(u64::MAX);
        let file = self.client().open(&self.path).await?;
        let length = file.status().length;
        if offset > length {
            let message =
                format!("Offset={offset} out of the range [0, {length}); OPEN, path={}", self.path);
            return Err(Exception::new(Exception::IO, message));
        } else if self.is_first_step() {
            return self.redirect();
        }
        Ok(transfer::send(file, offset..length.min(offset.saturating_add(wanted))).await?)
    }

    pub(super) async fn checksum(&self) -> Outcome<Response> {
        if self.is_first_step() {
            return self.require_file(READ).await.and(self.redirect());
        }
        let (algorithm, bytes) = checksum::of_file(self.client().open(&self.path).await?).await?;
        let fields =
            json!({"algorithm": algorithm, "length": bytes.len(), "bytes": hex::encode(bytes)});
        Ok(Json(json!({"FileChecksum": fields})).into_response())
    }

    /// A new file is visible while it is written. One that replaces another waits until it is whole.
    pub(super) async fn create(&self, body: &mut Option<Body>) -> Outcome<Response> {
        let (parameters, usual) = (&self.parameters, self.client().create_options());
        let is_flagged =
            parameters.text("createflag").is_some_and(|it| it.to_lowercase().contains("overwrite"));
        let opening = self.gate.openings.of(&self.path).read().await;
        let old = self.client().try_stat(&self.path).await?;
        let options = CreateOptions {
            atomic: old.is_some(),
            overwrite: is_flagged || parameters.flag("overwrite")?.unwrap_or(false),
            parents: parameters.flag("createparent")?.unwrap_or(true),
            ..files::create_options(
                parameters.mode(0o644)?,
                parameters.get("replication")?.unwrap_or(usual.replication.into()),
                parameters.get("blocksize")?.unwrap_or(usual.block_size),
            )
        };
        if self.is_first_step() {
            return match old {
                Some(old) if old.is_folder || !options.overwrite => {
                    Err(Error::Exists(self.path.clone()).into())
                }
                _ => self.redirect(),
            };
        }
        let file =
            self.client().create_with(&self.path, options).await.map_err(files::creation_error)?;
        drop(opening);
        transfer::receive(body.take().unwrap_or_default(), file).await?;
        let url = self.origin(["webhdfs", "swebhdfs"])? + &escape(self.path.as_str());
        Ok((StatusCode::CREATED, [(LOCATION, url)]).into_response())
    }

    pub(super) async fn append(&self, body: &mut Option<Body>) -> Outcome<Response> {
        if self.is_first_step() {
            return self.require_file(WRITE).await.and(self.redirect());
        }
        let opening = self.gate.openings.of(&self.path).read().await;
        let file = self.client().append(&self.path).await?;
        drop(opening);
        transfer::receive(body.take().unwrap_or_default(), file).await?;
        Ok(().into_response())
    }
}
