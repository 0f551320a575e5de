//! The messages of Hadoop's RPC, and of the calls that a NameNode answers. Calls whose fields have
//! the same numbers and kinds share one.

use crate::hadoop::messages::{Block, Blocks, Located, Node, messages};

messages! {
    RequestHeader {
        3 required sint32 call: i32,
        4 required bytes client: Vec<u8>,
        5 optional sint32 retries: Option<i32>,
    }
    ReplyHeader {
        1 required uint32 call: u32,
        2 required int32 status: i32,
        3 required uint32 version: u32,
        4 optional string class: Option<String>,
        5 optional string message: Option<String>,
        6 optional int32 detail: Option<i32>,
        7 optional bytes client: Option<Vec<u8>>,
        8 optional sint32 retries: Option<i32>,
    }
    Context { 2 required message user: Text }
    Sasl {
        2 required int32 state: i32,
        3 optional bytes token: Option<Vec<u8>>,
        4 repeated message methods: Vec<SaslMethod>,
    }
    SaslMethod {
        1 required string method: String,
        2 required string mechanism: String,
        3 optional string protocol: Option<String>,
        4 optional string server: Option<String>,
        5 optional bytes challenge: Option<Vec<u8>>,
    }

    Text { 1 required string text: String }
    Flag { 1 required bool flag: bool }
    Number { 1 required uint64 number: u64 }
    PathAndFlag { 1 required string path: String, 2 required bool flag: bool }
    PathAndMode { 1 required string path: String, 2 required message mode: Number, 3 required bool parents: bool }
    PathAndNumbers { 1 required string path: String, 2 required int64 first: i64, 3 required int64 second: i64 }
    PathAndNumber { 1 required string path: String, 2 required uint64 number: u64 }
    PathAndNames { 1 required string path: String, 2 required string first: String, 3 required string second: String }
    PathAndName { 1 required string path: String, 2 required string name: String }
    Rename { 1 required string from: String, 2 required string to: String, 3 required bool replace: bool }
    Concat { 1 required string target: String, 2 repeated string sources: Vec<String> }
    GetListing { 1 required string path: String, 2 required string after: String, 3 required bool locate: bool }
    SetQuota {
        1 required string path: String,
        2 required int64 names: i64,
        3 required int64 space: i64,
        4 optional int32 storage_type: Option<i32>,
    }
    Create {
        1 required string path: String,
        2 required message mode: Number,
        3 required string client: String,
        4 required uint32 flags: u32,
        5 required bool parents: bool,
        6 required uint64 replication: u64,
        7 required uint64 block_size: u64,
        10 optional string erasure_code: Option<String>,
    }
    AddBlock {
        1 required string path: String,
        2 required string client: String,
        3 optional message last: Option<Block>,
        4 repeated message excluded: Vec<Node>,
        5 required uint64 file: u64,
    }
    Complete {
        1 required string path: String,
        2 required string client: String,
        3 optional message last: Option<Block>,
        4 required uint64 file: u64,
    }
    GetAttributes { 1 required string path: String, 2 repeated message names: Vec<()> }
    UpdateBlock { 1 required message block: Block, 2 required string client: String }

    Status {
        1 required int32 kind: i32,
        2 required string name: String,
        3 required uint64 length: u64,
        4 required message mode: Number,
        5 required string owner: String,
        6 required string group: String,
        7 required int64 modified: i64,
        8 required int64 accessed: i64,
        10 required uint32 replication: u32,
        11 required uint64 block_size: u64,
        12 optional message blocks: Option<Blocks>,
        13 required uint64 id: u64,
        14 required uint32 children: u32,
    }
    Listing { 1 repeated message entries: Vec<Status>, 2 required uint32 remaining: u32 }
    Defaults {
        1 required uint64 block_size: u64,
        2 required uint32 checksum_bytes: u32,
        3 required uint32 packet_bytes: u32,
        4 required uint32 replication: u32,
        5 required uint32 buffer_bytes: u32,
        6 required bool encrypts: bool,
        7 required uint64 trash_minutes: u64,
        8 required int32 checksum_kind: i32,
    }
    Summary {
        1 required uint64 bytes: u64,
        2 required uint64 files: u64,
        3 required uint64 folders: u64,
        4 required int64 name_quota: i64,
        5 required uint64 space: u64,
        6 required int64 space_quota: i64,
    }
    QuotaUsage {
        1 required uint64 names: u64,
        2 required int64 name_quota: i64,
        3 required uint64 space: u64,
        4 required int64 space_quota: i64,
    }
    Space {
        1 required uint64 capacity: u64,
        2 required uint64 used: u64,
        3 required uint64 left: u64,
        4 required uint64 under_replicated: u64,
        5 required uint64 corrupt: u64,
        6 required uint64 missing: u64,
    }
    Acl { 1 required string owner: String, 2 required string group: String, 3 required bool sticky: bool, 5 required message mode: Number }
    Appending { 1 optional message last: Option<Located>, 2 required message status: Status }
}
