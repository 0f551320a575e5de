//! The messages of Hadoop's data transfer protocol.

use crate::hadoop::messages::{Block, Token, messages};

pub const SUCCESS: i32 = 0;
pub const ERROR: i32 = 1;
pub const BAD_CHECKSUM: i32 = 2;
pub const BAD_TOKEN: i32 = 5;

messages! {
    Head { 1 required message block: Block, 2 required message token: Token }
    ClientHead { 1 required message head: Head }
    Kind { 1 required int32 kind: i32 }
    Checksums { 1 required int32 kind: i32, 2 required uint32 chunk: u32 }
    Read { 1 required message client: ClientHead, 2 required uint64 offset: u64, 3 required uint64 length: u64 }
    Write {
        1 required message client: ClientHead,
        2 repeated message further_nodes: Vec<()>,
        9 required message checksums: Checksums,
    }
    Summarize { 1 required message head: Head, 2 optional message wanted: Option<Kind> }
    Answer {
        1 required int32 status: i32,
        2 optional string first_bad_node: Option<String>,
        3 optional message summary: Option<Summary>,
        4 optional message start: Option<ReadStart>,
        5 optional string message: Option<String>,
    }
    ReadStart { 1 required message checksums: Checksums, 2 required uint64 offset: u64 }
    Summary {
        1 required uint32 chunk: u32,
        2 required uint64 chunks: u64,
        3 required bytes checksum: Vec<u8>,
        4 required int32 kind: i32,
        5 optional message given: Option<Kind>,
    }
    PacketHeader {
        1 required sfixed64 offset: i64,
        2 required sfixed64 number: i64,
        3 required bool is_last: bool,
        4 required sfixed32 length: i32,
        5 optional bool sync: Option<bool>,
    }
    Acknowledgement { 1 required sint64 number: i64, 2 repeated int32 statuses: Vec<i32> }
}
