//! Version 1 of the API: its routes, and the layers around them. `docs/api.md` describes it.

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post, put};
use axum::{Router, body, middleware};

use super::auth::Authenticator;
use super::relay::Relay;
use super::state::ApiState;
use super::support::no_route;
use super::{campaigns, clients, pages, uploads};
use crate::api::{ApiError, Query};

/// A request is first authenticated, then relayed if this is a standby, and only then handled here.
pub(crate) fn routes(state: ApiState, token: Option<&str>, relay: Option<Relay>) -> Router {
    Router::new()
        .route("/v1/campaigns", get(|State(api): State<ApiState>| api.ask(Query::Campaigns)))
        .route("/v1/campaigns/{campaign}", get(campaigns::status).put(campaigns::submit).delete(campaigns::delete))
        .route("/v1/campaigns/{campaign}/{what}", get(campaigns::view).post(campaigns::operate))
        .route("/v1/campaigns/{campaign}/tasks/{task}/history", get(campaigns::history))
        .route("/v1/campaigns/{campaign}/tasks/{task}/{action}", post(campaigns::operate_task))
        .route("/v1/campaigns/{campaign}/families/{family}/measure", post(campaigns::measure))
        .route("/v1/measurers", get(|State(api): State<ApiState>| api.ask(Query::Measurers)))
        .route("/v1/hosts/{host}/void", post(campaigns::void))
        .route("/v1/campaigns/{campaign}/grants", get(clients::grants))
        .route("/v1/campaigns/{campaign}/tasks/{task}/candidates", post(clients::answer))
        .route("/v1/files", post(uploads::post))
        .route("/v1/files/{hash}", put(uploads::put).get(clients::download))
        .merge(pages::routes())
        .fallback(|| async { no_route() })
        .layer(middleware::map_response(as_api_error))
        .layer(middleware::from_fn_with_state(relay, Relay::forward))
        .layer(middleware::from_fn_with_state(Authenticator::new(token), Authenticator::check))
        .with_state(state)
}

/// Gives the framework's own refusals the form of every other error.
async fn as_api_error(response: Response) -> Response {
    const MAX_TEXT_BYTES: usize = 4096;
    let status = response.status();
    if status.is_success() || response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind == "application/json") {
        return response;
    }
    let text = body::to_bytes(response.into_body(), MAX_TEXT_BYTES).await.unwrap_or_default();
    ApiError::new(
        status,
        if text.is_empty() { status.to_string() } else { String::from_utf8_lossy(&text).into_owned() },
    )
    .into_response()
}
