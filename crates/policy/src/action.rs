//! The actions that AWS defines for buckets and objects. A policy may name one that no operation here needs.

/// What an action is done to, which is what a statement's resource must name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Service,
    Bucket,
    Object,
}

macro_rules! actions {
    ($($target:ident: $($action:ident)*;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Action {
            $($($action,)*)*
        }

        impl Action {
            pub const ALL: &[Self] = &[$($(Self::$action,)*)*];

            /// As in `s3:GetObject`.
            pub fn name(self) -> &'static str {
                match self {
                    $($(Self::$action => concat!("s3:", stringify!($action)),)*)*
                }
            }

            pub fn target(self) -> Target {
                match self {
                    $($(Self::$action)|* => Target::$target,)*
                }
            }
        }
    };
}

actions! {
    Service:
        ListAllMyBuckets GetAccountPublicAccessBlock PutAccountPublicAccessBlock;
    Bucket:
        CreateBucket DeleteBucket ListBucket ListBucketVersions ListBucketMultipartUploads GetBucketLocation
        GetBucketAcl PutBucketAcl GetBucketPolicy PutBucketPolicy DeleteBucketPolicy GetBucketPolicyStatus
        GetBucketOwnershipControls PutBucketOwnershipControls GetBucketPublicAccessBlock PutBucketPublicAccessBlock
        GetBucketVersioning PutBucketVersioning GetBucketObjectLockConfiguration PutBucketObjectLockConfiguration
        GetLifecycleConfiguration PutLifecycleConfiguration GetEncryptionConfiguration PutEncryptionConfiguration
        GetBucketTagging PutBucketTagging GetBucketCORS PutBucketCORS
        GetBucketWebsite PutBucketWebsite DeleteBucketWebsite GetBucketLogging PutBucketLogging
        GetBucketNotification PutBucketNotification GetBucketRequestPayment PutBucketRequestPayment
        GetAccelerateConfiguration PutAccelerateConfiguration GetAnalyticsConfiguration PutAnalyticsConfiguration
        GetIntelligentTieringConfiguration PutIntelligentTieringConfiguration
        GetInventoryConfiguration PutInventoryConfiguration GetMetricsConfiguration PutMetricsConfiguration
        GetReplicationConfiguration PutReplicationConfiguration;
    Object:
        GetObject GetObjectVersion PutObject DeleteObject DeleteObjectVersion
        AbortMultipartUpload ListMultipartUploadParts GetObjectAttributes GetObjectVersionAttributes
        GetObjectAcl GetObjectVersionAcl PutObjectAcl PutObjectVersionAcl
        GetObjectTagging GetObjectVersionTagging PutObjectTagging PutObjectVersionTagging
        DeleteObjectTagging DeleteObjectVersionTagging
        GetObjectRetention PutObjectRetention GetObjectLegalHold PutObjectLegalHold BypassGovernanceRetention
        GetObjectTorrent GetObjectVersionTorrent RestoreObject GetObjectVersionForReplication
        ReplicateObject ReplicateDelete ReplicateTags ObjectOwnerOverrideToBucketOwner;
}

impl Action {
    /// Whether it reads or amends a version that exists, whose tags and ACL may then decide.
    pub fn is_on_stored_version(self) -> bool {
        use Action::*;
        matches!(
            self.on_named_version(),
            GetObjectVersion
                | GetObjectVersionAttributes
                | GetObjectVersionAcl
                | PutObjectVersionAcl
                | GetObjectVersionTagging
                | PutObjectVersionTagging
                | DeleteObjectVersionTagging
                | GetObjectRetention
                | PutObjectRetention
                | GetObjectLegalHold
                | PutObjectLegalHold
        )
    }

    /// What a request that names a version needs instead.
    pub fn on_named_version(self) -> Self {
        match self {
            Self::GetObject => Self::GetObjectVersion,
            Self::DeleteObject => Self::DeleteObjectVersion,
            Self::GetObjectAttributes => Self::GetObjectVersionAttributes,
            Self::GetObjectAcl => Self::GetObjectVersionAcl,
            Self::PutObjectAcl => Self::PutObjectVersionAcl,
            Self::GetObjectTagging => Self::GetObjectVersionTagging,
            Self::PutObjectTagging => Self::PutObjectVersionTagging,
            Self::DeleteObjectTagging => Self::DeleteObjectVersionTagging,
            other => other,
        }
    }
}
