mod access;
mod fixture;
mod formats;
mod nodes;
mod properties;
mod quotas;
mod sequences;
mod sessions;
