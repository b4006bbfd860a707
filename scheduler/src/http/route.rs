//! A route is a handler together with its entry in the OpenAPI document, so that neither can be added without the other.

use std::collections::BTreeMap;

use axum::Router;
use axum::handler::Handler;
use axum::http::{Method, StatusCode};
use axum::routing::{self, MethodRouter};
use schemars::{JsonSchema, Schema, SchemaGenerator};

use crate::api::{BYTES, CommandResponse};

pub(super) type MakeSchema = fn(&mut SchemaGenerator) -> Schema;

pub(super) struct Route<S> {
    handler: MethodRouter<S>,
    pub(super) operation: Operation,
}

/// What is particular to one route. `openapi` adds what follows from its path, its body and its `Access`.
#[derive(Default)]
pub(super) struct Operation {
    pub(super) method: Method,
    pub(super) path: &'static str,
    pub(super) tag: &'static str,
    pub(super) id: &'static str,
    pub(super) summary: &'static str,
    pub(super) description: Option<&'static str>,
    /// Each parameter's name, and the struct that has it as a field.
    pub(super) query: Vec<(&'static str, MakeSchema)>,
    /// The body, and the most bytes that it may have.
    pub(super) request: Option<(Message, usize)>,
    pub(super) answers: BTreeMap<StatusCode, Message>,
    /// The causes of errors, whose body is an `ApiError`.
    pub(super) refusals: BTreeMap<StatusCode, &'static str>,
}

pub(super) struct Message {
    pub(super) description: &'static str,
    pub(super) body: Body,
}

pub(super) enum Body {
    Empty,
    Json(MakeSchema),
    /// Text or bytes of this media type.
    Raw(&'static str),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Access {
    /// Behind the token and the relay.
    Token,
    Open,
}

#[expect(clippy::disallowed_methods, reason = "these routes have their operations")]
pub(super) fn mount<S: Clone + Send + Sync + 'static>(routes: impl IntoIterator<Item = Route<S>>) -> Router<S> {
    routes.into_iter().fold(Router::new(), |router, route| router.route(route.operation.path, route.handler))
}

impl<S: Clone + Send + Sync + 'static> Route<S> {
    pub(super) fn get<T: 'static>(path: &'static str, handler: impl Handler<T, S>) -> Self {
        Self::new(Method::GET, path, routing::get(handler))
    }

    pub(super) fn put<T: 'static>(path: &'static str, handler: impl Handler<T, S>) -> Self {
        Self::new(Method::PUT, path, routing::put(handler))
    }

    pub(super) fn post<T: 'static>(path: &'static str, handler: impl Handler<T, S>) -> Self {
        Self::new(Method::POST, path, routing::post(handler))
    }

    pub(super) fn delete<T: 'static>(path: &'static str, handler: impl Handler<T, S>) -> Self {
        Self::new(Method::DELETE, path, routing::delete(handler))
    }

    fn new(method: Method, path: &'static str, handler: MethodRouter<S>) -> Self {
        Self { handler, operation: Operation { method, path, ..Operation::default() } }
    }

    /// Generated clients name a module after `tag` and a function after `id`, so neither may change once it is released.
    pub(super) fn named(mut self, tag: &'static str, id: &'static str, summary: &'static str) -> Self {
        self.operation = Operation { tag, id, summary, ..self.operation };
        self
    }

    pub(super) fn about(mut self, description: &'static str) -> Self {
        self.operation.description = Some(description);
        self
    }

    /// These fields of `T` are optional parameters in the query.
    pub(super) fn query<T: JsonSchema>(mut self, fields: &[&'static str]) -> Self {
        self.operation.query.extend(fields.iter().map(|&field| (field, T::json_schema as MakeSchema)));
        self
    }

    pub(super) fn takes<T: JsonSchema>(mut self, description: &'static str, max_bytes: usize) -> Self {
        self.operation.request = Some((Message { description, body: json::<T>() }, max_bytes));
        self
    }

    pub(super) fn takes_bytes(mut self, description: &'static str, max_bytes: usize) -> Self {
        self.operation.request = Some((Message { description, body: Body::Raw(BYTES) }, max_bytes));
        self
    }

    pub(super) fn answers<T: JsonSchema>(self, status: StatusCode, description: &'static str) -> Self {
        self.answering(status, Message { description, body: json::<T>() })
    }

    pub(super) fn answers_receipt(self) -> Self {
        self.answers::<CommandResponse>(StatusCode::OK, "The change is stored, or none was needed.")
    }

    pub(super) fn answers_raw(self, status: StatusCode, media_type: &'static str, description: &'static str) -> Self {
        self.answering(status, Message { description, body: Body::Raw(media_type) })
    }

    pub(super) fn answers_nothing(self, status: StatusCode, description: &'static str) -> Self {
        self.answering(status, Message { description, body: Body::Empty })
    }

    fn answering(mut self, status: StatusCode, answer: Message) -> Self {
        self.operation.answers.insert(status, answer);
        self
    }

    pub(super) fn refuses(mut self, status: StatusCode, cause: &'static str) -> Self {
        self.operation.refusals.insert(status, cause);
        self
    }
}

pub(super) fn json<T: JsonSchema>() -> Body {
    Body::Json(SchemaGenerator::subschema_for::<T>)
}
