//! What the scheduler and the measurers share: campaigns, search spaces, results and messages.

pub mod campaign;
mod compat;
pub mod dispatch;
pub mod expr;
pub mod ids;
pub mod limits;
pub mod outcome;
pub mod recording;
pub mod round;
pub mod space;
pub mod spec;
pub mod suggest;
pub mod t1;
pub mod text;
pub mod value;
pub mod wire;

/// Locks state that stays consistent even if a thread panicked while holding it.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
