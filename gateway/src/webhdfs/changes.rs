//! The operations that change metadata.

use axum::Json;
use axum::http::Method;
use axum::response::{IntoResponse, Response};
use minihdfs_client::Attribute;
use serde_json::json;

use super::{Request, invalid};
use crate::hadoop::{Outcome, files};

fn boolean(value: bool) -> Response {
    Json(json!({"boolean": value})).into_response()
}

impl Request<'_> {
    pub(super) async fn change(
        &self,
        method: &Method,
        operation: &str,
    ) -> Outcome<Option<Response>> {
        let (client, path, parameters) = (self.client(), &self.path, &self.parameters);
        let set =
            async |attribute| client.set(path, attribute).await.map(IntoResponse::into_response);
        let text = |name| parameters.text(name).unwrap_or_default();
        Ok(Some(match (method.as_str(), operation) {
            ("PUT", "MKDIRS") => files::mkdirs(client, path, parameters.mode(0o755)?, true)
                .await
                .map(|()| boolean(true))?,
            ("PUT", "RENAME") => {
                let to = &parameters.required("destination")?;
                match text("renameoptions").to_uppercase() {
                    options if options.is_empty() => {
                        boolean(files::rename([client; 2], path, to).await?)
                    }
                    options => {
                        files::rename_strictly(client, path, to, options.contains("OVERWRITE"))
                            .await?
                            .into_response()
                    }
                }
            }
            ("PUT", "SETREPLICATION") => {
                let replication = parameters
                    .get("replication")?
                    .unwrap_or(client.create_options().replication.into());
                boolean(files::set_replication(client, path, replication).await?)
            }
            ("PUT", "SETOWNER") if text("owner").is_empty() && text("group").is_empty() => {
                return Err(invalid("owner", "both owner and group are empty"));
            }
            ("PUT", "SETOWNER") => set(files::owner(text("owner"), text("group"))).await?,
            ("PUT", "SETPERMISSION") => set(Attribute::Mode(parameters.mode(0o755)?)).await?,
            ("PUT", "SETTIMES") => {
                let time = |name| parameters.get(name).map(|time| time.unwrap_or(-1));
                set(files::times(time("modificationtime")?, time("accesstime")?)).await?
            }
            ("PUT", "SETQUOTA") => {
                let limit = |name| parameters.get(name).map(|limit| limit.unwrap_or(i64::MAX));
                files::set_quota(
                    client,
                    path,
                    limit("namespacequota")?,
                    limit("storagespacequota")?,
                )
                .await?
                .into_response()
            }
            ("POST", "CONCAT") => {
                let sources = text("sources").split_terminator(',').map(str::parse);
                files::concat(client, path, &sources.collect::<Result<Vec<_>, _>>()?)
                    .await?
                    .into_response()
            }
            ("POST", "TRUNCATE") => {
                client
                    .truncate(path, parameters.required("newlength")?)
                    .await
                    .map_err(files::argument_error)?;
                boolean(true)
            }
            ("DELETE", "DELETE") => boolean(
                files::delete(client, path, parameters.flag("recursive")?.unwrap_or(false)).await?,
            ),
            _ => return Ok(None),
        }))
    }
}
