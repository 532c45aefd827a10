//! The operations on accounts and buckets. Every answer is current, unless its name says that it is cached.

use std::sync::Arc;

use onefold_policy::Truth;

use crate::catalog::{Edit, LastId, State};
use crate::checked::Caller;
use crate::{
    AccessKey, Account, AccountId, Bucket, BucketId, Error, KeyPair, Objects, Refusal, Result, Timestamp,
    Versioning,
};

/// Every bucket is held in memory, so there must be a bound. It is AWS's default.
const BUCKETS_PER_ACCOUNT: usize = 10_000;

impl Objects {
    /// A handle whose operations are refused once `account` no longer has this key.
    pub fn signed_with(&self, account: Arc<Account>, access_key: &str) -> Self {
        let key = account.place_of(access_key);
        Self { caller: Some(Caller { account, key }), ..self.clone() }
    }

    pub async fn root_key(&self) -> Result<Option<KeyPair>> {
        self.read_fresh(|state| Some(state.accounts.get(&AccountId::ROOT)?.keys.first()?.pair.clone())).await
    }

    /// Creates the root account, or replaces the root key and keeps all else.
    pub async fn set_root_key(&self, key: KeyPair) -> Result<()> {
        let root = |state: &State| match state.accounts.get(&AccountId::ROOT) {
            Some(root) => {
                let others = root.keys.iter().skip(1).filter(|it| it.pair.access_key != key.access_key);
                let first = AccessKey::new(key.clone(), Timestamp::now(&self.env));
                Account { keys: [first].into_iter().chain(others.cloned()).collect(), ..Account::clone(root) }
            }
            None => self.new_root(&key),
        };
        self.edit(|state| put_account(state, root(state))).await.map(drop)
    }

    /// Creates the root account unless it exists, and tells whether it did. Of racing calls, one does.
    pub async fn ensure_root_key(&self, key: KeyPair) -> Result<bool> {
        let decide = |state: &State| match state.accounts.contains_key(&AccountId::ROOT) {
            true => Ok((Vec::new(), false)),
            false => Ok((put_account(state, self.new_root(&key))?.0, true)),
        };
        self.edit(decide).await
    }

    pub async fn create_account(&self, name: &str, key: KeyPair) -> Result<Arc<Account>> {
        self.edit(|state| put_account(state, self.new_account(state, name, &key)?)).await
    }

    pub async fn account_with_key(&self, access_key: &str) -> Result<Option<Arc<Account>>> {
        self.read_fresh(|state| state.by_access_key.get(access_key).cloned()).await
    }

    /// The key may have been revoked, so act on the answer only through [`Self::signed_with`].
    pub fn cached_account_with_key(&self, access_key: &str) -> Option<Arc<Account>> {
        self.ranges.catalog.read(|state| state.by_access_key.get(access_key).cloned())
    }

    pub fn cached_account(&self, id: AccountId) -> Option<Arc<Account>> {
        self.ranges.catalog.read(|state| state.accounts.get(&id).cloned())
    }

    /// The first of these that is no account's id. One that has just been removed may pass.
    pub async fn first_unknown(&self, ids: Vec<AccountId>) -> Result<Option<AccountId>> {
        let find = |state: &State| ids.iter().copied().find(|id| !state.accounts.contains_key(id));
        if self.ranges.catalog.read(find).is_some() { self.read_fresh(find).await } else { Ok(None) }
    }

    pub async fn bucket(&self, name: &str) -> Result<Arc<Bucket>> {
        self.read_fresh(|state| self.admitted(state, name, Truth::Maybe)).await?.map_err(Error::from)
    }

    /// The bucket may be gone. That is good enough for an operation on its keys, which checks it again.
    pub fn cached_bucket(&self, name: &str) -> Option<Arc<Bucket>> {
        self.ranges.catalog.read(|state| self.check_caller(state).and_then(|()| state.bucket(name)).ok())
    }

    /// In order of name.
    pub async fn buckets(&self, owner: AccountId) -> Result<Vec<Arc<Bucket>>> {
        self.read_fresh(|state| state.buckets_of(owner).cloned().collect()).await
    }

    pub async fn create_bucket(&self, owner: AccountId, name: &str, region: &str) -> Result<Arc<Bucket>> {
        self.create_bucket_with(owner, name, region, |_| Ok(())).await
    }

    /// The bucket never exists without the settings that `set_up` gives it.
    pub async fn create_bucket_with(
        &self,
        owner: AccountId,
        name: &str,
        region: &str,
        set_up: impl Fn(&mut Bucket) -> Result<(), Refusal>,
    ) -> Result<Arc<Bucket>> {
        let decide = |state: &State| {
            match state.buckets.get(name) {
                Some(bucket) if bucket.owner == owner => return Err(Refusal::BucketExists),
                Some(_) => return Err(Refusal::BucketTaken),
                None if state.buckets_of(owner).count() >= BUCKETS_PER_ACCOUNT => {
                    return Err(Refusal::TooManyBuckets);
                }
                None => {}
            }
            let mut bucket = self.new_bucket(BucketId(state.next_id()), owner, name, region);
            set_up(Arc::make_mut(&mut bucket))?;
            Ok((vec![Edit::Issue(LastId(bucket.id.0)), Edit::PutBucket(bucket.clone())], bucket))
        };
        self.edit(decide).await
    }

    pub(crate) fn new_bucket(&self, id: BucketId, owner: AccountId, name: &str, region: &str) -> Arc<Bucket> {
        Arc::new(Bucket {
            id,
            name: name.into(),
            owner,
            created: Timestamp::now(&self.env),
            region: region.into(),
            cors: Vec::new(),
            versioning: Versioning::Off,
            object_lock: false,
            default_retention: None,
            lifecycle: Default::default(),
            tags: Vec::new(),
            access: Default::default(),
            quota: None,
            encryption: None,
        })
    }

    fn new_root(&self, key: &KeyPair) -> Account {
        Account::new(AccountId::ROOT, Account::ROOT_NAME, key.clone(), &self.env)
    }

    pub(crate) async fn read_fresh<T>(&self, read: impl FnOnce(&State) -> T) -> Result<T> {
        Ok(Box::pin(self.ranges.fresh(|state| self.check_caller(state).map(|()| read(state)))).await??)
    }

    async fn edit<T>(&self, decide: impl Fn(&State) -> Result<(Vec<Edit>, T), Refusal>) -> Result<T> {
        self.ranges.change_catalog(|state| self.check_caller(state).and_then(|()| decide(state))).await
    }
}

pub(crate) fn put_account(state: &State, account: Account) -> Result<(Vec<Edit>, Arc<Account>), Refusal> {
    let mut holders = account.keys.iter().filter_map(|key| state.by_access_key.get(&key.pair.access_key));
    if holders.any(|holder| holder.id != account.id) {
        return Err(Refusal::AccessKeyTaken);
    }
    let (last, account) = (LastId(account.id.0.max(state.next_id() - 1)), Arc::new(account));
    Ok((vec![Edit::Issue(last), Edit::PutAccount(account.clone())], account))
}
