tiletune_test(search LINKS tiletune_search)
