mod copies;
mod crashes;
mod damage;
mod directories;
mod formats;
mod history;
mod support;
