//! Requests that come while the store is busy with others of their kind go to it together, as scans share an fsync.
//! One that comes alone waits for nothing.

use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, oneshot};

use crate::Problem;

/// Behind a trip that takes longer, such as one that waits for the disk, another sets off.
const WAIT_AT_MOST: Duration = Duration::from_millis(20);

type Rider<Q, A> = (Q, oneshot::Sender<Result<A, Problem>>);

pub struct Carpool<Q, A> {
    waiting: Mutex<Vec<Rider<Q, A>>>,
    cars: Arc<Semaphore>,
}

impl<Q: Send + 'static, A: Send + 'static> Carpool<Q, A> {
    /// So many trips may be under way before anybody waits.
    pub fn new(cars: usize) -> Self {
        Self {
            waiting: Mutex::default(),
            cars: Semaphore::new(cars).into(),
        }
    }

    /// Any one request's `answer_all` runs, off the async threads, and gives each question its answer in order.
    pub async fn ask(
        &self,
        question: Q,
        answer_all: impl FnOnce(Vec<Q>) -> anyhow::Result<Vec<A>> + Send + 'static,
    ) -> Result<A, Problem> {
        let (tell, mut answer) = oneshot::channel();
        self.waiting.lock().push((question, tell));
        let answer = tokio::select! {
            biased;
            answer = &mut answer => answer,
            car = tokio::time::timeout(WAIT_AT_MOST, self.cars.clone().acquire_owned()) => {
                let riders = std::mem::take(&mut *self.waiting.lock());
                if riders.is_empty() {
                    drop(car);
                } else {
                    tokio::task::spawn_blocking(move || {
                        drive(riders, answer_all);
                        drop(car);
                    });
                }
                answer.await
            }
        };
        answer.map_err(|_| anyhow!("the request was dropped"))?
    }
}

fn drive<Q, A>(
    riders: Vec<Rider<Q, A>>,
    answer_all: impl FnOnce(Vec<Q>) -> anyhow::Result<Vec<A>>,
) {
    let (questions, askers): (_, Vec<_>) = riders.into_iter().unzip();
    match answer_all(questions).map_err(Problem::from) {
        Ok(answers) => askers
            .into_iter()
            .zip(answers)
            .for_each(|(asker, answer)| _ = asker.send(Ok(answer))),
        Err(problem) => askers
            .into_iter()
            .for_each(|asker| _ = asker.send(Err(problem.clone()))),
    }
}

#[cfg(test)]
mod tests {
    use tokio::task::JoinSet;

    use super::*;

    #[tokio::test]
    async fn those_who_wait_go_together_and_a_trip_that_hangs_holds_up_nobody() {
        let (pool, (release, released)) =
            (Arc::new(Carpool::new(1)), std::sync::mpsc::channel::<()>());
        let ((set_off, has_set_off), first) = (oneshot::channel(), pool.clone());
        let hang = move |_| {
            set_off.send(()).unwrap();
            released.recv()?;
            Err(anyhow!("no store"))
        };
        let hanging = tokio::spawn(async move { first.ask(0, hang).await });
        has_set_off.await.unwrap();
        let double =
            |all: Vec<usize>| Ok(Vec::from_iter(all.iter().map(|one| (2 * one, all.len()))));
        let others = JoinSet::from_iter((1..=5).map(|own| {
            let pool = pool.clone();
            async move { assert_eq!(pool.ask(own, double).await.unwrap(), (2 * own, 5)) }
        }));
        others.join_all().await;
        release.send(()).unwrap();
        assert_eq!(hanging.await.unwrap().unwrap_err().status, 503);
    }
}
