//! Browsing, previewing, downloading and uploading.

use askama::Template;
use axum::body::Body;
use axum::extract::Query;
use axum::http::header::CONTENT_DISPOSITION;
use axum::http::{StatusCode, Uri};
use axum::response::IntoResponse;
use minihdfs_client::{Client, CreateOptions, DfsPath, FileStatus};
use minihdfs_proto::namenode::{FileRef, List, Locate, Stat};
use serde::Deserialize;
use tokio::io::AsyncReadExt;

use super::blocks::Picture;
use super::session::Visitor;
use super::{Frame, Page, render, show};
use crate::transfer::{self, escape};

const ENTRIES_PER_PAGE: usize = 200;
const PREVIEW_BYTES: u64 = 32 << 10;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Options {
    /// In a folder, the name after which the page starts.
    after: String,
    /// In a file, the offset at which the preview and the picture start.
    from: u64,
    download: Option<String>,
    overwrite: Option<String>,
}

fn link(path: &DfsPath) -> String {
    format!("/files{}", escape(path.as_str()))
}

/// Each folder on the way to `path`, with its link.
fn trail(path: &DfsPath) -> Vec<(String, String)> {
    let step = |(depth, name): (usize, &str)| (name.to_owned(), link(&path.prefix(depth + 1)));
    path.names().enumerate().map(step).collect()
}

#[derive(Template)]
#[template(path = "folder.html")]
struct FolderPage {
    frame: Frame,
    trail: Vec<(String, String)>,
    /// It ends with a slash.
    link: String,
    after: String,
    entries: Vec<FileStatus>,
    has_more: bool,
    may_write: bool,
}

#[derive(Template)]
#[template(path = "file.html")]
struct FilePage {
    frame: Frame,
    trail: Vec<(String, String)>,
    status: FileStatus,
    from: u64,
    preview_end: u64,
    /// Or why there is none.
    preview: Result<String, String>,
    picture: Picture,
}

pub(super) async fn show(visitor: Visitor, uri: Uri, Query(options): Query<Options>) -> Page {
    let (path, client) = (transfer::path_after("/files", uri.path())?, &visitor.0.client);
    let status = visitor.ask(&Stat(path.clone())).await?;
    let (frame, trail) = (visitor.frame("Files", path.as_str(), false), trail(&path));
    if status.is_folder {
        let list = List { path: path.clone(), after: options.after.as_str().into() };
        let mut entries = visitor.ask(&list).await?.entries;
        let has_more = entries.len() > ENTRIES_PER_PAGE;
        entries.truncate(ENTRIES_PER_PAGE);
        let may_write = client.check_access(&path, 2).await.is_ok();
        let link = link(&path).trim_end_matches('/').to_owned() + "/";
        render(FolderPage {
            frame,
            trail,
            link,
            after: options.after,
            entries,
            has_more,
            may_write,
        })
    } else if options.download.is_some() {
        let file = client.open(&path).await?;
        let (all, name) = (0..file.status().length, escape(path.name()));
        let header = [(CONTENT_DISPOSITION, format!("attachment; filename*=UTF-8''{name}"))];
        Ok((header, transfer::send(file, all).await?).into_response())
    } else {
        let from = options.from.min(status.length);
        let locate = Locate { file: FileRef::Path(path.clone()), range: from..u64::MAX };
        let blocks = visitor.ask(&locate).await?.blocks;
        let preview_end = status.length.min(from + PREVIEW_BYTES);
        let is_lost =
            blocks.iter().any(|block| block.offset < preview_end && block.nodes.is_empty());
        let preview = match is_lost {
            true => Err("No live node has a good copy of these bytes.".to_owned()),
            false => preview(client, &path, from).await,
        };
        let picture = Picture::of(&blocks, &status);
        render(FilePage { frame, trail, status, from, preview_end, preview, picture })
    }
}

async fn preview(client: &Client, path: &DfsPath, from: u64) -> Result<String, String> {
    let mut file = client.open(path).await.map_err(|error| error.to_string())?;
    file.focus(from..from + PREVIEW_BYTES);
    let mut bytes = Vec::new();
    file.take(PREVIEW_BYTES).read_to_end(&mut bytes).await.map_err(|error| error.to_string())?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    match text.contains('\0') {
        true => Err("This is not text. `hdfs text` can decode compressed files.".to_owned()),
        false => Ok(text.into_owned()),
    }
}

pub(super) async fn upload(
    visitor: Visitor,
    uri: Uri,
    Query(options): Query<Options>,
    body: Body,
) -> Page {
    let (path, client) = (transfer::path_after("/files", uri.path())?, &visitor.0.client);
    let overwrite =
        options.overwrite.is_some_and(|it| it.is_empty() || it.eq_ignore_ascii_case("true"));
    let create = CreateOptions { overwrite, ..client.create_options() };
    transfer::receive(body, client.create_with(path, create).await?).await?;
    Ok(StatusCode::CREATED.into_response())
}
