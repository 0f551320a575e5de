//! Files and paths over HTTP.

use std::ops::Range;
use std::time::Duration;

use axum::body::Body;
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use minihdfs_client::{DfsPath, Error, FileReader, FileWriter, Result};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.');
/// A sender that is silent for this long has gone, and must not keep its file open.
const PATIENCE: Duration = Duration::from_secs(600);

/// For a URL's path, or a value in its query.
pub fn escape(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

/// The path that follows `prefix` in a URL's path. It is decoded once, and `+` and `;` stay.
pub fn path_after(prefix: &str, url_path: &str) -> Result<DfsPath> {
    let decoded =
        percent_decode_str(url_path.strip_prefix(prefix).unwrap_or_default()).decode_utf8();
    DfsPath::root().join(&decoded.map_err(|_| Error::Invalid("a path must be UTF-8".to_owned()))?)
}

/// Fails if the first bytes cannot be read. After that, a failure cuts the reply short.
pub async fn send(mut file: FileReader, range: Range<u64>) -> Result<Response> {
    let length = range.end - range.start;
    file.focus(range);
    let pieces = stream::try_unfold((file, length), async |(mut file, left)| {
        let Some(mut piece) = (if left > 0 { file.next_bytes().await? } else { None }) else {
            return Ok(None);
        };
        piece.truncate(left.try_into().unwrap_or(usize::MAX));
        let left = left - piece.len() as u64;
        Result::Ok(Some((piece, (file, left))))
    });
    let (first, rest) = pieces.boxed().fuse().into_future().await;
    let body = Body::from_stream(stream::iter(first.transpose()?).map(Ok).chain(rest));
    let headers = [
        (CONTENT_TYPE, "application/octet-stream".to_owned()),
        (CONTENT_LENGTH, length.to_string()),
    ];
    Ok((headers, body).into_response())
}

pub async fn receive(body: Body, mut file: FileWriter) -> Result<()> {
    let mut pieces = body.into_data_stream();
    loop {
        let cause = match tokio::time::timeout(PATIENCE, pieces.next()).await {
            Ok(None) => return file.close().await,
            Ok(Some(Ok(piece))) => {
                file.write_bytes(piece).await?;
                continue;
            }
            Ok(Some(Err(error))) => error.to_string(),
            Err(late) => late.to_string(),
        };
        file.abandon().await;
        return Err(Error::Invalid(format!("the upload was cut short: {cause}")));
    }
}
