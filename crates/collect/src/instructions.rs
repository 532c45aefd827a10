//! The operator's instructions about accounts, which any node passes on to an access node.

use std::sync::Arc;

use onefold_block::Result;
use onefold_objects::{AccountView, Error, Instruction, Refusal};

use crate::crew::Role;
use crate::{Collector, Task};

impl Collector {
    pub async fn instruct(
        self: &Arc<Self>,
        instruction: Instruction,
    ) -> Result<Result<Vec<AccountView>, Refusal>> {
        self.ask_any(Role::Access, 0, &Task::CarryOut(Box::new(instruction))).await
    }

    /// A refusal is an answer, so that no other node is asked.
    pub(crate) async fn carry_out(
        &self,
        instruction: &Instruction,
    ) -> Result<Result<Vec<AccountView>, Refusal>> {
        match self.objects()?.carry_out(instruction).await {
            Ok(accounts) => Ok(Ok(accounts)),
            Err(Error::Refused(refusal)) => Ok(Err(refusal)),
            Err(Error::Store(error)) => Err(error),
        }
    }
}
