//! The pages that a browser sees.

use axum::Router;
use axum::extract::{Path, State};
use axum::response::Html;
use axum::routing::get;

use super::state::ApiState;
use super::support::blocking;
use crate::api::ApiError;
use crate::report::{self, PageMode};

pub(super) fn routes() -> Router<ApiState> {
    Router::new().route("/", get(overview)).route("/campaigns/{campaign}", get(campaign))
}

async fn overview(State(api): State<ApiState>) -> Result<Html<String>, ApiError> {
    blocking(move || {
        let (campaigns, measurers) =
            api.scheduler.inspect(|scheduler| Ok((scheduler.statuses(), scheduler.measurers())))?;
        Ok(Html(report::overview(&campaigns, &measurers)))
    })
    .await
}

async fn campaign(State(api): State<ApiState>, Path(name): Path<String>) -> Result<Html<String>, ApiError> {
    blocking(move || {
        Ok(Html(report::campaign(&api.scheduler.inspect(move |scheduler| scheduler.report(&name))?, PageMode::Live)))
    })
    .await
}
