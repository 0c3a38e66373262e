use std::time::Instant;

/// The caller's timer, which spaces the samples and limits the rate of the walk.
pub trait Clock {
    fn now(&self) -> Instant;
    fn sleep_until(&self, deadline: Instant) -> impl Future<Output = ()> + Send;
}
