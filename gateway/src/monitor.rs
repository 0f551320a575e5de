//! `/health` and `/metrics`. They need no token, and so name no user and no file.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::get;
use futures::future::BoxFuture;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

/// A server that can say how it is.
pub trait Monitored: Send + Sync + 'static {
    /// Why it cannot do its work, if that is so.
    fn trouble(&self) -> BoxFuture<'_, Option<String>>;
    fn measure(&self, metrics: &mut Metrics);
}

type Labelled = Family<Vec<(&'static str, String)>, Gauge<f64, AtomicU64>>;

/// One scrape. Each name gets the prefix `minihdfs_`.
pub struct Metrics {
    registry: Registry,
    families: BTreeMap<&'static str, Labelled>,
}

impl Metrics {
    pub fn gauge(&mut self, name: &'static str, help: &str, value: f64) {
        self.labelled(name, help, &[], value);
    }

    pub fn labelled(
        &mut self,
        name: &'static str,
        help: &str,
        labels: &[(&'static str, &str)],
        value: f64,
    ) {
        let family = self.families.entry(name).or_insert_with(|| {
            let family = Labelled::default();
            self.registry.register(name, help, family.clone());
            family
        });
        // The library leaves this to its callers.
        let escaped =
            |text: &str| text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        let labels = labels.iter().map(|&(label, text)| (label, escaped(text))).collect();
        family.get_or_create(&labels).set(value);
    }

    pub fn counter(&mut self, name: &str, help: &str, count: u64) {
        self.registry.register(name, help, ConstCounter::new(count));
    }
}

pub fn routes(node: Arc<dyn Monitored>) -> Router {
    Router::new().route("/health", get(health)).route("/metrics", get(metrics)).with_state(node)
}

async fn health(State(node): State<Arc<dyn Monitored>>) -> (StatusCode, String) {
    match node.trouble().await {
        None => (StatusCode::OK, "ok\n".to_owned()),
        Some(trouble) => (StatusCode::SERVICE_UNAVAILABLE, trouble + "\n"),
    }
}

async fn metrics(State(node): State<Arc<dyn Monitored>>) -> impl IntoResponse {
    let mut metrics =
        Metrics { registry: Registry::with_prefix("minihdfs"), families: BTreeMap::new() };
    node.measure(&mut metrics);
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &metrics.registry)
        .map(|()| {
            ([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
        })
        .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
}
