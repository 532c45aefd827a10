//! An ordered, linearizable map on a block store: the OML and the OMT.
