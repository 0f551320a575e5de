//! Who is calling, and what a DataNode may do for them.

mod authority;
mod credentials;
mod identity;
mod token;
mod user_token;

pub use authority::Authority;
pub use credentials::Credentials;
pub use identity::{Identity, Principal, Revocations, Role, SYSTEM_USER, check_account_name};
pub use token::{BlockAccess, BlockToken, TokenKey};
pub use user_token::{
    Claims, Grant, LENT_FOR_A_BLOCK, LENT_FOR_A_TOKEN, Purpose, Signer, UserToken,
};
