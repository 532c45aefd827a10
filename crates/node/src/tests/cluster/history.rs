//! What clients asked and were told, checked by porcupine against one register for each key.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use porcupine_rs::{CheckResult, Model, Operation, check_operations_timeout};

/// An object's ETag, or None for no object.
pub type Value = Option<u128>;

#[derive(Clone, Copy, Debug, Hash)]
pub enum Op {
    /// By a GET, or as one key of a listing.
    Read(Value),
    /// `took` is None while the outcome is unknown.
    Write { expects: Option<Value>, value: Value, took: Option<bool> },
}

#[derive(Clone)]
struct Register;

impl Model for Register {
    type State = Value;
    type Op = Op;
    type Metadata = ();

    fn init() -> Value {
        None
    }

    fn step(&state: &Value, op: &Op) -> (bool, Value) {
        match *op {
            Op::Read(value) => (value == state, state),
            Op::Write { expects, value, took } => {
                let holds = expects.is_none_or(|expected| expected == state);
                (took.is_none_or(|took| took == holds), if holds { value } else { state })
            }
        }
    }
}

#[derive(Debug, Hash)]
struct Call {
    key: usize,
    op: Op,
    began: i64,
    /// A write without an answer may take effect at any later time, or never.
    ended: i64,
}

#[derive(Default)]
pub struct History {
    calls: Vec<Call>,
    clock: i64,
    /// Answers that are wrong whatever the order.
    pub faults: Vec<String>,
}

impl History {
    /// Hosts run one at a time, so a counter orders their steps truly.
    pub fn now(&mut self) -> i64 {
        self.clock += 1;
        self.clock
    }

    pub fn read(&mut self, key: usize, value: Value, began: i64) {
        let ended = self.now();
        self.calls.push(Call { key, op: Op::Read(value), began, ended });
    }

    pub fn begin_write(&mut self, key: usize, expects: Option<Value>, value: Value) -> usize {
        let began = self.now();
        self.calls.push(Call { key, op: Op::Write { expects, value, took: None }, began, ended: i64::MAX });
        self.calls.len() - 1
    }

    pub fn end_write(&mut self, call: usize, outcome: bool) {
        self.calls[call].ended = self.now();
        if let Op::Write { took, .. } = &mut self.calls[call].op {
            *took = Some(outcome);
        }
    }

    /// A digest of the history, if it is right.
    pub fn check(&self) -> Result<u64, String> {
        if let Some(fault) = self.faults.first() {
            return Err(fault.clone());
        }
        let written = self.calls.iter().filter(|call| matches!(call.op, Op::Write { took: Some(true), .. }));
        if written.count() < 10 {
            return Err("too few writes succeeded to show anything".into());
        }
        for key in 0..=self.calls.iter().map(|call| call.key).max().unwrap_or(0) {
            let calls: Vec<&Call> = self.calls.iter().filter(|call| call.key == key).collect();
            let operation = |call: &&Call| Operation::<Register> {
                client_id: None,
                call_time: call.began,
                return_time: call.ended,
                op: call.op,
                metadata: None,
            };
            let operations: Vec<_> = calls.iter().map(operation).collect();
            match check_operations_timeout(&operations, Duration::from_secs(60)) {
                CheckResult::Ok => {}
                CheckResult::Illegal => return Err(format!("key {key} is not linearizable: {calls:x?}")),
                CheckResult::Unknown => return Err(format!("the checker gave up on key {key}")),
            }
        }
        let mut digest = DefaultHasher::new();
        self.calls.hash(&mut digest);
        Ok(digest.finish())
    }
}
