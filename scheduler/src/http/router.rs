//! All of a scheduler's routes, the layers around them, and the OpenAPI document that describes them.

use std::sync::LazyLock;

use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::{Router, body, middleware};

use super::auth::Authenticator;
use super::relay::Relay;
use super::route::{Access, Route, mount};
use super::state::ApiState;
use super::support::no_route;
use super::{campaigns, clients, openapi, pages, probes, uploads, views};
use crate::api::{ApiError, JSON};

/// A request is first authenticated, then relayed if this is a standby, and only then handled here.
pub(crate) fn routes(state: ApiState, token: Option<&str>, relay: Option<Relay>) -> Router {
    mount(guarded_routes())
        .fallback(|| async { no_route() })
        .layer(middleware::map_response(as_api_error))
        .layer(middleware::from_fn_with_state(relay, Relay::forward))
        .layer(middleware::from_fn_with_state(Authenticator::new(token), Authenticator::check))
        .with_state(state)
        .merge(mount([document_route()]))
}

fn guarded_routes() -> impl Iterator<Item = Route<ApiState>> {
    [campaigns::routes(), views::routes(), clients::routes(), uploads::routes(), pages::routes()].into_iter().flatten()
}

/// It needs no token, since it says nothing of this server's campaigns, and the tools that read it fetch it plainly.
fn document_route() -> Route<()> {
    Route::get("/openapi.json", || async { ([(CONTENT_TYPE, JSON)], document()) })
        .named("service", "get_openapi", "Get this document")
        .answers::<serde_json::Map<String, serde_json::Value>>(StatusCode::OK, "The OpenAPI document.")
}

/// The OpenAPI document, as JSON.
pub(crate) fn document() -> &'static str {
    static DOCUMENT: LazyLock<String> = LazyLock::new(|| {
        let guarded = guarded_routes().map(|route| (route.operation, Access::Token));
        let open = probes::routes().into_iter().map(|route| route.operation).chain([document_route().operation]);
        openapi::document(guarded.chain(open.map(|operation| (operation, Access::Open))))
    });
    &DOCUMENT
}

/// Gives the framework's own refusals the form of every other error.
async fn as_api_error(response: Response) -> Response {
    const MAX_TEXT_BYTES: usize = 4096;
    let status = response.status();
    if status.is_success() || response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind == JSON) {
        return response;
    }
    let text = body::to_bytes(response.into_body(), MAX_TEXT_BYTES).await.unwrap_or_default();
    ApiError::new(
        status,
        if text.is_empty() { status.to_string() } else { String::from_utf8_lossy(&text).into_owned() },
    )
    .into_response()
}
