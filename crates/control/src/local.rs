//! Control of a cluster that is one machine.

use std::sync::Arc;

use async_trait::async_trait;
use onefold_block::Result;
use onefold_block::record::Record;
use tokio::sync::{Mutex, watch};

use crate::{Change, Control, Register, State};

pub struct LocalControl {
    register: Mutex<Register>,
    state: watch::Sender<Arc<State>>,
}

impl LocalControl {
    pub fn new(register: Register, state: State) -> Self {
        Self { register: Mutex::new(register), state: watch::Sender::new(Arc::new(state)) }
    }
}

#[async_trait]
impl Control for LocalControl {
    fn state(&self) -> Arc<State> {
        self.state.borrow().clone()
    }

    fn watch(&self) -> watch::Receiver<Arc<State>> {
        self.state.subscribe()
    }

    async fn current(&self) -> Result<Arc<State>> {
        Ok(self.state())
    }

    async fn change(&self, change: Change) -> Result<Arc<State>> {
        let mut register = self.register.lock().await;
        let mut state = State::clone(&self.state());
        state.apply(change)?;
        register.write(state.encode()).await?;
        let state = Arc::new(state);
        self.state.send_replace(state.clone());
        Ok(state)
    }

    fn leads(&self) -> bool {
        true
    }
}
