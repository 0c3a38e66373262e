//! Hard interleavings, each as a short scenario on virtual time.

mod barriers;
mod copies;
mod disk;
mod elections;
mod ensemble;
mod files;
mod format;
mod founding;
mod handovers;
mod membership;
mod synchronisation;
