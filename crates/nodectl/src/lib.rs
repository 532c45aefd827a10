//! The admin command line, and the admin API it speaks.
