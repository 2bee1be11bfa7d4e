
// rust.sh appends this to statements that use .await, once it has made their main function "async fn ctrbox_main".
#[allow(warnings, unused)]
fn main() -> impl ::std::process::Termination {
    // A stand-in for tokio's runtime, which runs one future on this thread.
    mod runtime {
        use ::std::sync::Arc;
        use ::std::task::{Context, Poll, Wake, Waker};
        use ::std::thread::{self, Thread};

        pub struct Builder(Thread);

        impl Wake for Builder {
            fn wake(self: Arc<Self>) { self.0.unpark() }
        }

        impl Builder {
            pub fn new_current_thread() -> Self { Builder(thread::current()) }
            pub fn enable_all(self) -> Self { self }
            pub fn build(self) -> Option<Self> { Some(self) }
            pub fn block_on<F: ::std::future::Future>(self, future: F) -> F::Output {
                let (waker, mut future) = (Waker::from(Arc::new(self)), Box::pin(future));
                loop {
                    match future.as_mut().poll(&mut Context::from_waker(&waker)) {
                        Poll::Ready(output) => return output,
                        Poll::Pending => thread::park(),
                    }
                }
            }
        }
    }
    {
        // If tokio has the feature "rt", its module of the same name hides the stand-in.
        #[cfg(ctrbox_tokio)]
        use ::tokio::*;

        // If tokio has the feature "rt-multi-thread", its own function wins over this one.
        trait OneThread {
            fn new_multi_thread() -> runtime::Builder { runtime::Builder::new_current_thread() }
        }
        impl OneThread for runtime::Builder {}

        runtime::Builder::new_multi_thread().enable_all().build().expect("tokio's runtime did not start").block_on(ctrbox_main())
    }
}
