use minihdfs_client::{Client, Home};
use tokio::io::{AsyncReadExt, AsyncSeekExt, AsyncWriteExt};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let client = Client::connect(&Home::from_env()?).await?;

    let mut file = client.create("greeting").await?;
    file.write_all(b"hello, world").await?;
    file.close().await?; // On disk, and visible, from here on.

    let mut file = client.open("greeting").await?;
    file.seek(std::io::SeekFrom::Start(7)).await?;
    let mut word = String::new();
    file.read_to_string(&mut word).await?;
    println!("{word}");
    Ok(())
}
