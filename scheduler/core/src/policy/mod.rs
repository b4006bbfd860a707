//! The scheduling rules, as pure functions of a campaign's state. They decide, and `run` records what they decide.
//!
//! A campaign minimises a weighted sum of its tasks' best times. The default policy is greedy: it estimates the gain
//! from each task's next trial, gives the next round to the task with the greatest gain for the cost, and retires a
//! task when that gain falls below a threshold. Read the first four modules in this order.
//!
//! | Module | The question that it answers |
//! | --- | --- |
//! | [`objective`] | How much does each task matter? `shareᵢ` |
//! | [`gain`] | By how much will one more trial cut the task's best time? `gᵢ(k)` |
//! | [`allocate`] | Which task gets the next round? The greatest `shareᵢ · gᵢ(k) / cᵢ` |
//! | [`patience`] | When does a task retire? When `shareᵢ · gᵢ(0)` falls to `θ` |
//! | [`stop`] | When does the campaign end? |
//! | [`family`] | When does a family's next shape get its first trial, and when a search of its own? |
//! | [`listed`] | In which order do a task's own configurations go, ahead of any search? |
//! | [`ansor`] | What gain does Ansor's rule expect? It stands in for `gᵢ(k) / cᵢ` under `allocator = "gradient"` |
//! | [`cost`], [`budget`], [`round_size`] | What does a trial cost, what is left, and how many trials go in a round? |
//! | [`noise`], [`spot_check`], [`finals`] | Is a faster time real, and what is measured again to find out? |
//! | [`cut_off`] | When has a compilation taken too long? |
//! | [`agreement`], [`reuse`] | Can a measurer's results be trusted, and can an earlier campaign's? |
//!
//! Every tuned number is in [`constants`], with how it was chosen.
//!
//! # Notation
//!
//! | Symbol | Meaning |
//! | --- | --- |
//! | `bᵢ` | The best time of task `i` |
//! | `wₘᵢ` | Its weight: how often model `m` calls it |
//! | `shareᵢ` | Its fraction of the objective, from 0 to 1 |
//! | `nᵢ` | The results in its history. [`gain`] adds 4 to it |
//! | `k` | Its trials that were granted and have not come back |
//! | `gᵢ(k)` | The expected cut in `bᵢ`, as a fraction of it, from the trial after those `k` |
//! | `cᵢ` | The mean cost of one of its trials |
//! | `ε` | The campaign's `min_gain`, by default 0.01 |
//! | `θ` | The least cut in the objective, as a fraction of it, that makes a trial worth its cost |
//! | `d` | A task's drift: the fraction by which its fastest times change when measured again |
//!
//! A *real gain* is a time that beats the task's *anchor*, its time at the last real gain, by more than both `ε` and
//! the noise.

pub(crate) mod agreement;
pub(crate) mod allocate;
mod ansor;
pub(crate) mod budget;
mod constants;
pub(crate) mod cost;
pub(crate) mod cut_off;
pub(crate) mod family;
pub(crate) mod finals;
pub(crate) mod gain;
pub(crate) mod listed;
pub(crate) mod noise;
pub(crate) mod objective;
pub(crate) mod patience;
pub(crate) mod reuse;
pub(crate) mod round_size;
pub(crate) mod spot_check;
pub(crate) mod stop;
#[cfg(test)]
mod tests;
