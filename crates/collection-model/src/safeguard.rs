//! The rules that keep collection safe. A scenario may leave one out.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Safeguard {
    /// A dedup hit needs a mark in the verdict, or a run from the horizon on.
    HitsObeyVerdict,
    /// A hit is recorded only if the verdict that it was checked against is still the node's.
    HitsRecheckVerdict,
    /// A new block is named and held in one step.
    NamingHolds,
    /// A lane seals its open run when the node's epoch rises.
    LanesSeal,
    /// The answer to a get is dropped if a census came while it was on its way.
    GetsNoticeCensus,
    /// A late copy of an old census does not set `reported` back.
    ReportedOnlyRises,
    /// A hold that a census missed sends no update.
    MissedHoldsAreVoid,
    /// Being heard again does not revive the holds of a node that missed a census.
    VoidHoldsStayVoid,
    /// An owner that has closed refuses updates that claim an earlier epoch.
    OwnersRefuseOldClaims,
    /// The census begins only when every range has closed.
    CensusFollowsClosing,
    /// A node reports only once it knows the first verdict.
    CensusAwaitsVerdict,
    /// The final verdict marks from the roots that the ranges closed with.
    ClosedRootsAreMarked,
    /// The final verdict marks what the census reported.
    HoldsAreMarked,
    /// Flat marks come last, since marking skips what lies under a marked block.
    FlatMarksComeLast,
    /// Every change by a collector is a compare-and-set on the epoch.
    ChangesCompareEpoch,
    /// A census counts only while its pause is on. Abandoning one leaves the epoch as it is.
    CountNeedsPause,
    /// Only a final verdict is swept by.
    SweepsAwaitFinalVerdict,
    /// A late sweep judges by the horizon of its own verdict.
    SweepsKeepTheirHorizon,
    /// A generation is dropped only when the next is synced.
    CompactionSyncsFirst,
}
