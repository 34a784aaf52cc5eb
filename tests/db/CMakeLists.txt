tiletune_test(db LINKS tiletune_db)
