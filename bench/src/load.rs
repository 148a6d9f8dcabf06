//! Generates load, and is light enough to share two cores with what it measures.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::runtime::Builder;
use tokio::task::JoinSet;

/// A placeholder in a request's body, which is replaced with a number that no other request has.
pub const SERIAL: &str = "##########";

static NEXT_SERIAL: AtomicUsize = AtomicUsize::new(0);

/// The bytes of one POST.
pub struct Post(String);

impl Post {
    pub fn new(path: &str, headers: &str, body: &str) -> Self {
        let length = body.len();
        Self(format!(
            "POST {path} HTTP/1.1\r\nhost: localhost\r\n{headers}\r\ncontent-length: {length}\r\n\r\n{body}"
        ))
    }
}

/// Makes `calls` calls from `callers` callers, each on one connection of its own. The callers take the posts in turn,
/// and every answer must be a success.
pub fn send(url: &str, posts: &Arc<[Post]>, callers: usize, calls: usize) {
    let address = url.trim_start_matches("http://");
    let next = Arc::new(AtomicUsize::new(0));
    Builder::new_current_thread().enable_io().build().expect("a runtime").block_on(async {
        let mut running = JoinSet::new();
        for _ in 0..callers {
            let stream = TcpStream::connect(address).await.expect("it listens");
            let posts = Arc::clone(posts);
            let next = Arc::clone(&next);
            stream.set_nodelay(true).expect("a TCP socket");
            running.spawn(async move {
                let mut stream = BufReader::new(stream);
                loop {
                    let call = next.fetch_add(1, Ordering::Relaxed);
                    if call >= calls {
                        return;
                    }
                    exchange(&mut stream, &posts[call % posts.len()])
                        .await
                        .expect("the connection holds");
                }
            });
        }
        running.join_all().await;
    });
}

async fn exchange(stream: &mut BufReader<TcpStream>, Post(post): &Post) -> std::io::Result<()> {
    let mut bytes = post.as_bytes().to_vec();
    if let Some(at) = post.rfind(SERIAL) {
        write!(&mut bytes[at..], "{:010}", NEXT_SERIAL.fetch_add(1, Ordering::Relaxed))?;
    }
    stream.write_all(&bytes).await?;
    let mut head = String::new();
    while stream.read_line(&mut head).await? > "\r\n".len() {}
    head.make_ascii_lowercase();
    let length =
        head.split_once("content-length: ").and_then(|(_, rest)| rest.lines().next()?.parse().ok());
    bytes.resize(length.unwrap_or(0), 0);
    stream.read_exact(&mut bytes).await?;
    assert!(head.starts_with("http/1.1 2"), "{head}{}", String::from_utf8_lossy(&bytes));
    Ok(())
}
