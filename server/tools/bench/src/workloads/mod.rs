pub mod data;
pub mod lock;
pub mod sessions;
pub mod watches;
