//! OpenTelemetry traces. A trace passes from stage to stage as a W3C `traceparent`. Until [`export`], spans cost nothing.

use std::collections::HashMap;
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::Result;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{SpanKind, Status, TraceContextExt, Tracer, TracerProvider};
use opentelemetry::{Context, KeyValue};
use opentelemetry_otlp::{SpanExporter, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{Sampler, SdkTracer, SdkTracerProvider};

pub const HEADER: &str = "traceparent";
const EXPORT_WITHIN: Duration = Duration::from_secs(5);

static TRACER: OnceLock<SdkTracer> = OnceLock::new();

#[derive(Clone)]
pub struct TraceSettings {
    /// An OTLP/HTTP collector, without `/v1/traces`.
    pub endpoint: String,
    /// Of the requests that bring no trace of their own.
    pub sample: f64,
}

pub struct Exporter(SdkTracerProvider);

impl Exporter {
    pub fn flush(self) {
        self.0.shutdown_with_timeout(EXPORT_WITHIN).ok();
    }
}

/// Not to be called on an async thread.
pub fn export(settings: &TraceSettings, node: &str) -> Result<Exporter> {
    let client = reqwest::blocking::Client::builder()
        .tls_backend_preconfigured(hubline_service::tls::verifying_client(None, None)?)
        .timeout(EXPORT_WITHIN)
        .build()?;
    let endpoint = format!(
        "{}/v1/traces",
        settings
            .endpoint
            .trim_end_matches('/')
            .trim_end_matches("/v1/traces")
    );
    let resource = Resource::builder()
        .with_service_name("hubline-cloud")
        .with_attributes([
            KeyValue::new("service.instance.id", node.to_owned()),
            KeyValue::new("service.version", env!("CARGO_PKG_VERSION")),
        ]);
    let provider = SdkTracerProvider::builder()
        .with_batch_exporter(
            SpanExporter::builder()
                .with_http()
                .with_http_client(client)
                .with_endpoint(endpoint)
                .build()?,
        )
        .with_sampler(Sampler::ParentBased(
            Sampler::TraceIdRatioBased(settings.sample).into(),
        ))
        .with_resource(resource.build())
        .build();
    TRACER.get_or_init(|| provider.tracer("hubline"));
    Ok(Exporter(provider))
}

/// It ends when it is dropped.
pub struct Span(Option<Context>);

impl Span {
    /// A request, which may start a trace.
    pub fn serving(name: impl FnOnce() -> String, parent: Option<&str>) -> Self {
        Self(
            TRACER
                .get()
                .map(|tracer| start(tracer, name(), SpanKind::Server, parent)),
        )
    }

    /// Later work on what a traced request brought.
    pub fn following(name: &str, parent: Option<&str>) -> Self {
        Self(
            TRACER
                .get()
                .filter(|_| parent.is_some())
                .map(|tracer| start(tracer, name.into(), SpanKind::Consumer, parent)),
        )
    }

    pub fn set(&self, key: &'static str, value: i64) {
        self.0
            .iter()
            .for_each(|context| context.span().set_attribute(KeyValue::new(key, value)));
    }

    pub fn fail(&self) {
        self.0
            .iter()
            .for_each(|context| context.span().set_status(Status::error("")));
    }

    /// For the next stage; `None` unless this trace is being kept.
    pub fn traceparent(&self) -> Option<String> {
        let (context, mut carrier) = (
            self.0
                .as_ref()
                .filter(|context| context.span().is_recording())?,
            HashMap::new(),
        );
        TraceContextPropagator::new().inject_context(context, &mut carrier);
        carrier.remove(HEADER)
    }
}

fn start(tracer: &SdkTracer, name: String, kind: SpanKind, parent: Option<&str>) -> Context {
    let carrier: HashMap<_, _> = parent
        .iter()
        .map(|parent| (HEADER.to_owned(), (*parent).to_owned()))
        .collect();
    let parent = TraceContextPropagator::new().extract_with_context(&Context::new(), &carrier);
    parent.with_span(
        tracer
            .span_builder(name)
            .with_kind(kind)
            .start_with_context(tracer, &parent),
    )
}

/// A request's [`Span::traceparent`], as an extension of it.
#[derive(Clone)]
pub struct Trace(pub Option<String>);
