//! One direction of a link with delay, for kernels without `netem`.

use std::fs::File;
use std::io::{Read, Write, stdin, stdout};
use std::os::fd::AsFd;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::Result;

/// Standard input and output are TUN devices, which take one packet in each call.
pub fn delay(by: Duration) -> Result<()> {
    let mut input = File::from(stdin().as_fd().try_clone_to_owned()?);
    let mut output = File::from(stdout().as_fd().try_clone_to_owned()?);
    let (sender, in_flight) = mpsc::channel::<(Instant, Vec<u8>)>();
    std::thread::spawn(move || {
        for (due, packet) in in_flight {
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
            // A device that is not up yet loses it, as a wire would.
            let _ = output.write(&packet);
        }
    });
    let mut packet = [0; 1500];
    loop {
        let length = input.read(&mut packet)?;
        sender.send((Instant::now() + by, packet[..length].to_vec()))?;
    }
}
