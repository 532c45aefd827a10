//! Where work runs that would stall the async threads.

use tokio::sync::oneshot;

#[derive(Clone)]
pub enum Pool {
    /// One thread a core.
    Cores,
    /// As many threads as there are waiting calls.
    Blocking(tokio::runtime::Handle),
    /// Tasks of the current runtime, for simulation.
    Tasks,
}

impl Pool {
    /// How many busy jobs make progress at once.
    pub fn width(&self) -> usize {
        match self {
            Self::Cores | Self::Blocking(_) => rayon::current_num_threads(),
            Self::Tasks => 1,
        }
    }

    pub fn spawn(&self, job: impl FnOnce() + Send + 'static) {
        match self {
            Self::Cores => rayon::spawn_fifo(job),
            Self::Blocking(runtime) => drop(runtime.spawn_blocking(job)),
            Self::Tasks => drop(tokio::spawn(async move { job() })),
        }
    }

    /// Starts `job` at once; it finishes even if the future is dropped.
    pub fn run<T, F>(&self, job: F) -> impl Future<Output = T> + Send + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce() -> T + Send + 'static,
    {
        let (done, result) = oneshot::channel();
        self.spawn(move || drop(done.send(job())));
        async move { result.await.expect("a job outlives its pool only by panicking") }
    }

    /// Like [`Self::run`], but in place when a job over so few bytes costs less than changing threads.
    pub async fn run_sized<T: Send + 'static>(
        &self,
        bytes: usize,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        const IN_PLACE: usize = 64 << 10;
        if bytes <= IN_PLACE { job() } else { self.run(job).await }
    }
}
