"""All state in one zip file, which restores into either kind of database.

manifest.json         the format, the migrations that the rows belong to, and each table's last id
secret_key            unless it comes from STARDUST_SECRET_KEY
secret_key.old        likewise, the former keys of an unfinished rotation
tables/NAME.jsonl     a line of field names, then a line for each row; encrypted values stay encrypted
archives/…            the versions' archives
audit-spool/…         records that the database has not taken yet
"""
